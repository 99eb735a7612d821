"""From files of verdicts to a ledger for each model."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skytally.core.errors import InputError
from skytally.core.tables import printable
from skytally.qa.records import Verdict
from skytally.qa.rows import as_row, read_objects
from skytally.qa.score.ledger import Ledger

MAX_MODELS = 30
"""Every two are compared."""


def read_ledgers(files: Sequence[Path]) -> dict[str, Ledger]:
    """In the order of the models' names."""
    ledgers = defaultdict[str, Ledger](Ledger)
    named_after: dict[str, Path] = {}
    for index, path in enumerate(files):
        if path.resolve() in map(Path.resolve, files[:index]):
            raise InputError(f"{path}: is given twice; name each file once")
        for number, content in read_objects(path):
            row = _verdict(content, place := f"{path}: line {number}")
            model = printable((row.model or "").strip())
            if not model and named_after.setdefault(model := printable(path.stem), path) != path:
                raise InputError(
                    f"{place}: has no `model`, and {named_after[model]} is named alike; "
                    "name each file after its model"
                )
            try:
                ledgers[model].add(row)
            except ValueError as error:
                raise InputError(
                    f"{place}: {model!r} has {error}; remove one, "
                    "or give each run its own name under `model`"
                ) from error
            if len(ledgers) > MAX_MODELS:
                raise InputError(
                    f"{place}: is over the limit of {MAX_MODELS} models; score fewer at once"
                )
    return dict(sorted(ledgers.items()))


def _verdict(content: dict[str, Any], place: str) -> Verdict:
    if "verdict" not in content:
        raise InputError(f"{place}: has no `verdict`; judge the answers with `skytally qa judge`")
    verdict = str(content["verdict"]).strip().lower()
    return as_row({"judge": "unstated"} | content | {"verdict": verdict}, Verdict, place)
