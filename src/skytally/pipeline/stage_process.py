"""One stage of a workspace, run by DVC in a process of its own."""

import logging
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import RUN_STOPPED, SkyTallyError, StorageError
from skytally.core.usage import USAGE_FILE, read_usage
from skytally.pipeline.workspace import Workspace

_OURS = re.compile(r"skytally: (warning|error): (.*)")
_EXIT = re.compile(r"ERROR: failed to reproduce .*exited with (-?\d+)")
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)
_WARNINGS_KEPT = 5

logger = logging.getLogger(__name__)


class StageError(SkyTallyError):
    """A stage refused to go on, and would again."""


@dataclass
class Outcome:
    """Of a stage, over all tries. `usage` is as `skytally.usage` notes it."""

    state: str = "not reached"
    seconds: float = 0
    usage: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def reproduce(
    workspace: Workspace,
    stage: str,
    variables: Mapping[str, str],
    outcome: Outcome,
    force: bool,
    located: Callable[[str], str],
) -> None:
    """Run `dvc repro` on one stage. Raise `StorageError` if another try may succeed.

    Its warnings and errors go through `located`, since their paths start from the workspace.
    """
    usage = workspace.root / "usage.txt"
    environment = {
        **os.environ,
        **variables,
        "PATH": f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{Path(sys.executable).parent}",
        "SKYTALLY_PROJECT": str(workspace.project),
        "SKYTALLY_CACHE": ItemCache().location,
        USAGE_FILE: str(usage),
    }
    usage.unlink(missing_ok=True)
    process = subprocess.Popen(
        [sys.executable, "-m", "dvc", "repro", "--single-item", *["--force"] * force, stage],
        cwd=workspace.root,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
        pass_fds=[workspace.lock],
    )
    with process:
        try:
            status, cause = _follow(process.stdout or (), outcome, located)
            failed = process.wait()
        except BaseException:  # a time-out or a cancellation, which the stage must not outlive
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            outcome.usage += read_usage(usage)
    if status == RUN_STOPPED:
        raise StageError(f"{stage}: {cause}")
    if status in _KILLED or failed in _KILLED:
        cause = "was killed, perhaps for lack of memory; run again to go on from there"
    if failed:
        raise StorageError(f"{stage}: {cause}")


def _follow(
    lines: Iterable[str], outcome: Outcome, located: Callable[[str], str]
) -> tuple[int | None, str]:
    """Log the output. Return the stage's own exit status, and its last error line."""
    status, last = None, "failed without a word"
    for line in filter(None, map(str.rstrip, lines)):
        if exited := _EXIT.match(line):
            status = int(exited[1])
        elif ours := _OURS.match(line):
            last = located(ours[2])
            logger.log(logging.getLevelNamesMapping()[ours[1].upper()], "%s", last)
            if ours[1] == "warning" and len(outcome.warnings) < _WARNINGS_KEPT:
                outcome.warnings.append(last)
        elif not line.startswith("Use `dvc push`"):
            logger.info("%s", line)
            last = line
    return status, last
