"""The `skytally` command: from arguments to a command, and from its outcome to an exit status."""

import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from skytally.cli import cache, data, evaluation, pipeline, qa, recognition
from skytally.cli.arguments import INTERRUPTED, Parser
from skytally.cli.console import logging_to_console, print_traceback
from skytally.cli.process import tune_process
from skytally.errors import RUN_STOPPED, SkyTallyError

logger = logging.getLogger(__name__)


def run() -> NoReturn:
    tune_process()
    sys.excepthook = print_traceback
    sys.exit(main(sys.argv[1:]))


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_args(argv)
    with logging_to_console(quiet=getattr(args, "quiet", False)):
        try:
            return int(args.run(args))
        except SkyTallyError as error:
            logger.error("%s", error)
            return RUN_STOPPED
        except KeyboardInterrupt:
            logger.error("interrupted; run the same command again to go on from here")
            return INTERRUPTED


def _parser() -> Parser:
    parser = Parser(
        prog="skytally",
        description="How many, and where? Counts, boxes and masks in aerial and satellite "
        "imagery, from plain words.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"skytally {version('skytally')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (recognition, evaluation, qa, data, pipeline, cache):
        group.register(commands)
    return parser
