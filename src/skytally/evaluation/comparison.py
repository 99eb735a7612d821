"""Comparing two evaluations, from the tallies that each stores in its `evaluation.json`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_json, replacing
from skytally.evaluation.bootstrap import interval, resampled_means
from skytally.evaluation.metrics import METRICS, Tallies, class_metrics, rounded
from skytally.evaluation.pairing import EvalImage
from skytally.evaluation.result import FORMAT_VERSION, Comparison, Difference, Evaluation
from skytally.evaluation.scores import Scores

RECORD_FILE = "evaluation.json"

RESAMPLES, SEED = 2000, 0


_MEANS = TypeAdapter(dict[str, dict[str, float]], config=ConfigDict(allow_inf_nan=False))


class StoredTallies(BaseModel):
    iou: float
    truth_digest: str
    images: tuple[str, ...]
    classes: tuple[str, ...]
    groups: dict[str, tuple[str, ...]]
    columns: tuple[str, ...]
    rows: list[list[Annotated[int, Field(ge=0, lt=10**30)]]] = Field(min_length=1)

    @property
    def tallies(self) -> Tallies:
        return Tallies(self.images, self.classes, self.columns, np.array(self.rows, float))

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        try:
            class_metrics(self.tallies.totals())
        except (KeyError, IndexError, ValueError) as error:
            raise ValueError("the rows don't fit the images, classes and columns") from error
        return self


class Record(NamedTuple):
    """What a comparison needs of an `evaluation.json`. `means` is by group and metric."""

    means: dict[str, dict[str, float]]
    stored: StoredTallies


def write_record(evaluation: Evaluation, scores: Scores, iou: float, folder: Path) -> None:
    tallies = scores.tallies
    stored = {
        "iou": iou,
        "truth_digest": _truth_digest(scores.images),
        "images": tallies.images,
        "classes": tallies.classes,
        "groups": scores.groups,
        "columns": tallies.columns,
        "rows": [[*map(int, row)] for row in tallies.rows.tolist()],
    }
    with replacing(folder / RECORD_FILE) as partial:
        partial.write_text(json.dumps(evaluation.as_dict() | {"tallies": stored}) + "\n", "ascii")


def _truth_digest(images: Sequence[EvalImage]) -> str:
    truths = (image.truth.objects for image in images)
    return digest(
        [sorted(zip(true.labels, true.boxes_xywh.tolist(), strict=True)) for true in truths]
    )


def read_record(path: Path) -> Record:
    """Read an `evaluation.json`, given the file or its folder."""
    path = path / RECORD_FILE if path.is_dir() else path
    content: Any = read_json(path)
    remedy = "write it with `skytally evaluate --out DIR`"
    if not isinstance(content, dict) or not {"tallies", "groups"} <= content.keys():
        raise InputError(f"{path}: not an evaluation with tallies; {remedy}")
    if (version := content.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r:.20} can't be read; {remedy}")
    try:
        means = {"all": {name: content[name] for name in METRICS if name in content}}
        means = _MEANS.validate_python(means) | _MEANS.validate_python(content["groups"])
        return Record(means, StoredTallies.model_validate(content["tallies"]))
    except ValidationError as error:
        raise InputError(f"{path}: damaged ({describe_invalid(error)}); {remedy}") from error


def compare_records(a: Record, b: Record, place: str) -> Comparison:
    """Run a paired bootstrap on the metrics that both have. `place` names both, for errors."""
    _check_comparable(a.stored, b.stored, place)
    groups = {
        group: members
        for group, members in a.stored.groups.items()
        if group == "all" or set(members) == set(b.stored.groups.get(group, ()))
    }
    draws_a, draws_b = (
        resampled_means(run.tallies, run.groups, RESAMPLES, SEED) for run in (a.stored, b.stored)
    )
    differences = {}
    for group in groups:
        first, second = a.means.get(group, {}), b.means.get(group, {})
        before, after = draws_a.get(group, {}), draws_b.get(group, {})
        changes = {name: after[name] - before[name] for name in before if name in after}
        differences[group] = {
            name: _difference(first[name], second[name], changes.get(name, np.empty(0)))
            for name in first
            if name in second
        }
    if not differences.get("all"):
        raise InputError(f"{place} have no metric in common; evaluate the same kind of input")
    return Comparison(images=len(a.stored.images), differences=differences)


def _check_comparable(a: StoredTallies, b: StoredTallies, place: str) -> None:
    if a.images != b.images:
        raise InputError(f"{place} are of different images; evaluate both with one --truth")
    if a.truth_digest != b.truth_digest:
        raise InputError(
            f"{place} are scored against different true objects; "
            "evaluate both with the same --truth, --classes and --subclass"
        )
    if a.iou != b.iou:
        raise InputError(f"{place} match at IoU {a.iou} and {b.iou}; use one evaluate.iou")


def _difference(a: float, b: float, draws: NDArray[np.float64]) -> Difference:
    draws = draws[np.isfinite(draws)].round(9)
    # Two-sided: how often a draw falls on the rarer side of zero, or on it.
    rarer = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    p_value = rounded(min(1.0, 2 * (int(rarer) + 1) / (len(draws) + 1))) if len(draws) else None
    return Difference(
        a=a, b=b, difference=rounded(b - a), interval=interval(draws), p_value=p_value
    )
