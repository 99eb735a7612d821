"""The command `qa judge`."""

from skytally.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
