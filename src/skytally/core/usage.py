"""What a run has spent: its model calls and its tokens."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

USAGE_FILE = "SKYTALLY_USAGE_FILE"
TOKENS = "tokens"


def note_usage(what: str, amount: int = 1) -> None:
    """Append to the usage file, if any. `what` is a kind of model call, or `TOKENS`."""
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


class _Metered(Protocol):
    @property
    def input_tokens(self) -> int | None: ...

    @property
    def output_tokens(self) -> int | None: ...


def total_tokens(items: Iterable[_Metered]) -> dict[str, int]:
    """Sum `input` and `output` tokens. The result is empty, not zero, if no item reports any."""
    if not (metered := [item for item in items if item.input_tokens is not None]):
        return {}
    return {
        "input": sum(item.input_tokens or 0 for item in metered),
        "output": sum(item.output_tokens or 0 for item in metered),
    }
