"""The command `qa review`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
