"""The command `qa check`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
