"""Run a command on copies of a folder, and kill each run just before another change to the disk.

Usage: python -m tests.killing FOLDER COMMAND... The copy's path is added to the command.
The copies are `killed-NNN` beside the folder. The last is from a run that came to its end.
"""

import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

from skytally.models import backends
from tests.stand_ins import stand_ins

SAMPLES = ("/counts.csv", "/objects.json.json")


def kill_at(step, folder):
    steps = count()

    def hook(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not is_write and event not in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
            return
        paths = [str(path) for path in arguments[: 1 + (event == "os.rename")]]
        # Steps within the staging folder are all alike, so two of its files stand for them.
        is_staging = all(".new/" in path for path in paths) and not paths[-1].endswith(SAMPLES)
        if paths[1:] == paths[:1] or is_staging or folder.name not in paths[0]:
            return
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    backends.Backends = stand_ins
    from skytally.cli.main import main

    original, *command = sys.argv[1:]
    main([*command, str(Path(original).with_name("warm-up"))])
    for step in count():
        shutil.copytree(original, copy := Path(original).with_name(f"killed-{step:03d}"))
        if not (child := os.fork()):
            kill_at(step, copy)
            os._exit(main([*command, str(copy)]))
        if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            sys.exit(os.WEXITSTATUS(status))
