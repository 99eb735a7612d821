"""The pipeline's `data/` folder: what is in it, and when an import may replace that."""

import os
from collections.abc import Iterable
from pathlib import Path

from skytally.errors import InputError
from skytally.writing import Output

IMAGES, LABELS, BENCHMARK = PARTS = ("images", "labels.json", "benchmark.yaml")


def refuse_to_destroy(data: Path, sources: Iterable[Path], replace: bool) -> None:
    parts = [data / name for name in PARTS if os.path.lexists(data / name)]
    if not parts:
        return
    real_parts = {part: Path(os.path.realpath(part)) for part in parts}
    for source in sources:
        real = Path(os.path.realpath(source))
        for part, real_part in real_parts.items():
            if real.is_relative_to(real_part) or real_part.is_relative_to(real):
                raise InputError(
                    f"{part}: is part of what is being imported ({source}), and would be "
                    "replaced; choose another place with --to"
                )
    if not replace:
        raise InputError(
            f"{data}: already has {', '.join(part.name for part in parts)}; "
            "add --replace to give that up, or choose another place with --to"
        )


def data_output(data: Path, overwrite: bool) -> Output:
    return Output(data / BENCHMARK, "data import", [f"{IMAGES}/*", LABELS], overwrite)
