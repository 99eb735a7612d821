"""The command `qa score`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
