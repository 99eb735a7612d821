"""Our log on the terminal: results to stdout, and problems to stderr, one line each."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from skytally.core.redaction import without_passwords
from skytally.core.tables import printable


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # File names and models' words may hold line breaks or a terminal's control codes.
        line = printable(record.getMessage())
        stream = sys.stdout
        if record.levelno >= logging.WARNING:
            stream, line = sys.stderr, f"skytally: {record.levelname.lower()}: {line}"
        try:
            tqdm.write(line, file=stream)
            stream.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has left. The files are still wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_traceback(_: object, error: BaseException, __: object) -> None:
    """As `sys.excepthook`. A library's exception may quote a URL, and users post tracebacks."""
    sys.stderr.write(without_passwords("".join(traceback.format_exception(error))))


@contextmanager
def logging_to_console(quiet: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("skytally"), _Console()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
