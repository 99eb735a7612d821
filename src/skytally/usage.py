"""What a process has spent, in a file that outlasts it even if it is killed."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

USAGE_FILE = "SKYTALLY_USAGE_FILE"
TOKENS = "tokens"


def note_usage(what: str, amount: int = 1) -> None:
    """`what` is a kind of cache entry, for one model call, or `TOKENS`."""
    if path := os.environ.get(USAGE_FILE):
        # A full disk is for the writing of the result to report.
        with suppress(OSError), open(path, "a", encoding="ascii") as file:
            file.write(f"{what} {amount}\n")


def read_usage(path: Path) -> Counter[str]:
    usage = Counter[str]()
    for line in path.read_text(encoding="ascii").split("\n")[:-1] if path.exists() else ():
        what, _, amount = line.rpartition(" ")
        usage[what] += int(amount)
    return usage
