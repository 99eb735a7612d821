"""The gate. No later stage starts unless it has written the image list and the labels."""

from collections.abc import Sequence

from skytally.params import Params
from skytally.stages.layout import (
    DATA,
    DATA_DOCS,
    RESULTS,
    content_digest,
    given_examples,
    tracked_input,
)
from skytally.validation.benchmark_gate import check_data


def run(params: Params) -> None:
    counts = params.instruction.counts
    # dvc.yaml can't depend on a file that a setting may or may not name, so it depends on these.
    digests = {
        "given-counts.sha256": _digests([counts] if counts else []),
        "baseline-files.sha256": _digests(params.baseline.files),
    }
    check_data(DATA, RESULTS / "check", DATA_DOCS, params.scene)
    digests["examples.sha256"] = _digests(_example_files(params))
    for name, lines in digests.items():
        (RESULTS / "check" / name).write_text(lines, encoding="ascii")


def _example_files(params: Params) -> list[str]:
    if (file := given_examples(params)) is None:
        return []
    return [str(file.path), *sorted({one.source.place for one in file.examples})]


def _digests(paths: Sequence[str]) -> str:
    # DVC warns of an empty file.
    return "".join(f"{content_digest(tracked_input(path))}\n" for path in paths) or "none\n"
