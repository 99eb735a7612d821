"""Background processes that a later command can stop, and no others with them."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from skytally.core.files import read_json, replacing

_SECONDS_TO_STOP = 5


class Processes:
    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / "processes.json"

    def log_of(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def running(self) -> dict[str, psutil.Process]:
        """In the order of their start. A process number can be reused, but not with its time."""
        noted = read_json(self._record)["processes"] if self._record.exists() else {}
        found = {}
        for name, (number, started) in noted.items():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(number)
                if _start_of(process) == started and process.status() != psutil.STATUS_ZOMBIE:
                    found[name] = process
        return found

    def start(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        with self.log_of(name).open("ab") as log:
            process = psutil.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        running = self.running() | {name: process}
        noted = {name: (process.pid, _start_of(process)) for name, process in running.items()}
        with replacing(self._record) as partial:
            partial.write_text(json.dumps({"format_version": 1, "processes": noted}))

    def stop_all(self) -> list[str]:
        """The last first, so that workers can still tell the server. Says which they were."""
        running = self.running()
        for process in reversed(running.values()):
            with suppress(psutil.NoSuchProcess):
                _stop([process, *process.children(recursive=True)])
        self._record.unlink(missing_ok=True)
        return list(running)


def _start_of(process: psutil.Process) -> int:
    """From boot, which unlike the time of day does not move when the clock is set."""
    return round((process.create_time() - psutil.boot_time()) * 100)


def _stop(family: list[psutil.Process]) -> None:
    for ask in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                ask(process)
        _, family = psutil.wait_procs(family, _SECONDS_TO_STOP)
