"""The command `doctor`."""

import argparse
import logging

from skytally.cli.arguments import Commands, add_command, add_settings, settings

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "show the device and precision, and what is installed and downloaded"
    add_settings(add_command(commands, "doctor", summary, _doctor))


def _doctor(args: argparse.Namespace) -> None:
    from skytally.models.checkup import findings

    for subject, state in findings(settings(args)):
        logger.info("%-16s %s", subject, state)
