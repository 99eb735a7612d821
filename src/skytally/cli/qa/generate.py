"""The command `qa generate`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
