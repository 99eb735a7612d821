"""The `skytally` command: from arguments to a command, and from its outcome to an exit status."""

import atexit
import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from skytally.cli import cache, data, doctor, evaluation, pipeline, qa, recognition, reviewing
from skytally.cli.arguments import INTERRUPTED, Parser
from skytally.cli.console import logging_to_console, print_traceback
from skytally.core.errors import RUN_STOPPED, SkyTallyError, is_out_of_memory
from skytally.core.extras import remedy_for

logger = logging.getLogger(__name__)


def run() -> NoReturn:
    tune_process()
    sys.excepthook = print_traceback
    sys.exit(main(sys.argv[1:]))


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_args(argv)
    with logging_to_console(quiet=getattr(args, "quiet", False)):
        try:
            return int(args.run(args) or 0)
        except SkyTallyError as error:
            logger.error("%s", error)
            return RUN_STOPPED
        except Exception as error:
            if not (explained := _explanation(error)):
                raise
            logger.error("%s", explained)
            return RUN_STOPPED
        except KeyboardInterrupt:
            logger.error("interrupted; run the same command again to go on from here")
            return INTERRUPTED


def _explanation(error: Exception) -> str | None:
    """For the errors of other libraries that a user can mend."""
    if is_out_of_memory(error):
        return "ran out of memory; close other programs or search a smaller area, and run again"
    if not isinstance(error, ModuleNotFoundError):
        return None
    if error.name == "fcntl":
        return "flows need Linux or macOS; on Windows, use WSL"
    return remedy_for(error.name)


def _parser() -> Parser:
    parser = Parser(
        prog="skytally",
        description="How many, and where? Counts, boxes and masks in aerial and satellite "
        "imagery, from plain words.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"skytally {version('skytally')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for group in (recognition, reviewing, evaluation, qa, data, pipeline, cache, doctor):
        group.register(commands)
    return parser


_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


def tune_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting the large libraries' objects on the way out would take half a second.
    atexit.register(gc.freeze)
    # torch's idle threads would spin, which takes a tenth more CPU time and gains no speed.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands each freed tensor back to the kernel, and the next one pays for
        # its pages again. That is about a tenth of the time on a CPU.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TOP_PAD, 256 << 20)
