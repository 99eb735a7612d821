"""The command `qa answer`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
