"""The command `qa export`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
