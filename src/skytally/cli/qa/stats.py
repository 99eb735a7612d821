"""The command `qa stats`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
