"""The installed `skytally` command, as a child process that shares no library with QGIS."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException

SETTING = "SKYTALLY_COMMAND"

_IS_WINDOWS = os.name == "nt"
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_PROGRAM = "skytally.exe" if _IS_WINDOWS else "skytally"
_REMEDY = (
    f"install SkyTally, and give the path of {_PROGRAM} under "
    "Settings > Options > Processing > Providers > SkyTally"
)
# These would make SkyTally's Python, GDAL and PROJ load QGIS's modules, drivers and databases.
_QGIS_VARIABLES = re.compile(
    r"PYTHON|__PYVENV_|GDAL_|OGR_|PROJ_|GEOTIFF_|LD_|DYLD_|QT_|QGIS_|OSGEO4W_", re.IGNORECASE
)
_OWN_VARIABLES = {"PYTHONIOENCODING": "utf-8", "SKYTALLY_PROGRESS": "lines"}
_LEVEL = re.compile(r"skytally(?: \w+)?: (progress|warning|error): ")
_SECONDS_TO_STOP = 15


class Line(NamedTuple):
    level: str
    """`progress`, `warning`, `error` or `info`."""
    text: str


def environment(inherited: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in inherited.items() if not _QGIS_VARIABLES.match(name)}
    # Windows looks for DLLs on PATH.
    if root := inherited.get("OSGEO4W_ROOT"):
        folders = kept.get("PATH", "").split(os.pathsep)
        own = (folder for folder in folders if not Path(folder).is_relative_to(root))
        kept["PATH"] = os.pathsep.join(own)
    return kept | _OWN_VARIABLES


def find_program() -> str:
    if given := str(ProcessingConfig.getSetting(SETTING) or "").strip():
        program = shutil.which(os.path.expanduser(given))
        # Windows would hand a batch file's arguments to its shell.
        if program is None or (_IS_WINDOWS and not program.lower().endswith(".exe")):
            raise QgsProcessingException(f"{given}: is not a program; {_REMEDY}")
    else:
        # QGIS often lacks the PATH of a terminal, so also look where pipx and uv install.
        folders = [*os.get_exec_path(), str(Path.home() / ".local" / "bin")]
        if (program := shutil.which(_PROGRAM, path=os.pathsep.join(folders))) is None:
            raise QgsProcessingException(f"{_PROGRAM} is not on PATH; {_REMEDY}")
    return os.path.abspath(program)


class Command:
    """A running `skytally`, whose output can be read without blocking."""

    def __init__(self, program: str, arguments: Sequence[str]) -> None:
        try:
            self._process = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=Path.home(),
                env=environment(os.environ),
                encoding="utf-8",
                errors="replace",
                start_new_session=not _IS_WINDOWS,
                creationflags=_NO_WINDOW,
            )
        except OSError as error:
            cause = error.strerror or error
            raise QgsProcessingException(f"{program}: can't be run ({cause}); {_REMEDY}") from None
        self._output: SimpleQueue[str] = SimpleQueue()
        self._last = Line("info", "")
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def status(self) -> int | None:
        """The exit status, or `None` while it runs or has unread output."""
        is_read = not self._reader.is_alive() and self._output.empty()
        return self._process.poll() if is_read else None

    @property
    def failure(self) -> str:
        """Why it stopped: its own error, or else the last that it said."""
        if self.status in (1, 2) and self._last.level == "error":
            return self._last.text
        if self.status == -9:
            return "SkyTally was killed, perhaps for lack of memory; free some, and run it again"
        return (
            f"SkyTally stopped with status {self.status} ({self._last.text or 'no message'}); "
            "run `skytally doctor` in a terminal"
        )

    def lines(self, wait_seconds: float = 0) -> Iterator[Line]:
        """Yield the output so far, after waiting a while for the first line."""
        with suppress(Empty):
            while True:
                text, wait_seconds = self._output.get(timeout=wait_seconds), 0
                match = _LEVEL.match(text)
                line = Line(match[1], text[match.end() :]) if match else Line("info", text)
                if line.level != "progress":
                    self._last = line
                yield line

    def stop(self) -> None:
        """End it and its children. Model calls are cached and marks are stored as they come."""
        if self._process.poll() is not None and not self._reader.is_alive():
            return
        if sys.platform == "win32":
            # A process with no console of ours can't be sent Ctrl-C.
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            tree = [str(taskkill), "/F", "/T", "/PID", str(self._process.pid)]
            subprocess.run(tree, capture_output=True, creationflags=_NO_WINDOW)
        else:
            for number in (signal.SIGINT, signal.SIGKILL):
                # macOS raises PermissionError for a group that has just ended.
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)
                    self._process.wait(_SECONDS_TO_STOP)
        self._process.wait()
        self._reader.join(_SECONDS_TO_STOP)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for text in filter(None, map(str.rstrip, output)):
                self._output.put(text)
