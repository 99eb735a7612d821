"""The papers' tables, as `catalog.yaml` has them, and the run behind each of their cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, repeat
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from skytally.core.errors import InputError
from skytally.core.files import read_packaged_yaml
from skytally.datasets.data_folder import IMAGES, LABELS
from skytally.params import Params, load_params
from skytally.params.qa import FIXED
from skytally.params.section import Section
from skytally.pipeline.layout import DATA

OUTPUTS = DATA / "outputs"
"""Where the rows of other programs find what those wrote."""


class Columns(Section):
    """The same metrics on each of some data sets."""

    data: tuple[str, ...]
    metrics: tuple[str, ...]
    parts: tuple[str, ...] = ()
    about: str | None = None
    of_class: str | None = None
    of_group: str | None = None


class Row(Section):
    parts: tuple[str, ...] = ()
    method: Literal["paper", "default"] = "paper"
    output: Literal["segmentation", "results"] | None = None
    sweeps: bool = False
    paper: tuple[float | None, ...] = ()
    deviation: float | None = None


class Table(Section):
    title: str
    repeats: int = 1
    columns: tuple[Columns, ...]
    rows: dict[str, Row]


class Catalog(BaseModel):
    parts: dict[str, dict[str, Any]]
    tables: dict[str, Table]


@cache
def catalog() -> Catalog:
    return Catalog.model_validate(read_packaged_yaml("pipeline/tables/catalog.yaml"))


class Run(NamedTuple):
    """One DVC experiment. `words` start its name."""

    data: str
    words: str
    params: Params

    @property
    def is_qa(self) -> bool:
        return self.data == FIXED


@dataclass(frozen=True)
class Line:
    """One row of a table, on one data set. It has a run for each repeat."""

    name: str
    columns: Columns
    runs: tuple[Run, ...]
    paper: tuple[float | None, ...]
    deviation: float | None
    swaps: dict[str, str]

    @property
    def data(self) -> str:
        return self.runs[0].data


@dataclass(frozen=True)
class Request:
    """What to change of the paper's table: the rows to keep, parts to swap, settings to set."""

    rows: Sequence[str]
    swaps: Mapping[str, str]
    overrides: Mapping[str, object]


def lines_of(table: Table, request: Request, project: Params) -> Iterator[Line]:
    """Of the `project`'s settings, only its data sets and the questions' precision are taken."""
    _check(table, request)
    wanted = {*map(slug, request.rows)}
    figures = {name: iter(row.paper or repeat(None)) for name, row in table.rows.items()}
    for columns in table.columns:
        for data in columns.data:
            for name, row in table.rows.items():
                paper = tuple(islice(figures[name], len(columns.metrics)))
                is_in_the_paper = any(figure is not None for figure in paper)
                if (wanted and slug(name) not in wanted) or (row.output and not is_in_the_paper):
                    continue
                parts = dict.fromkeys((*row.parts, *columns.parts))
                swaps = {part: request.swaps[part] for part in parts if part in request.swaps}
                settings = _settings(name, row, columns, data, request, project)
                used = [swaps.get(part, part) for part in parts]
                words = slug(" ".join([data, *([] if row.parts else [name]), *used]))[:100]
                runs = (
                    Run(data, words, load_params(method=row.method, overrides=settings | seed))
                    for seed in [{}, *({"count.seed": n} for n in range(1, table.repeats))]
                )
                yield Line(name, columns, tuple(runs), paper, row.deviation, swaps)


def _settings(
    name: str, row: Row, columns: Columns, data: str, request: Request, project: Params
) -> dict[str, object]:
    settings: dict[str, object] = {}
    if data == FIXED:
        settings = {
            "qa": project.qa.model_dump(),
            "answer": load_params("paper").answer.model_dump(),
        }
        settings["precision"] = project.precision
    else:
        settings["dataset"] = data if (DATA / data / IMAGES).is_dir() else project.dataset
    if row.output:
        path = OUTPUTS / (slug(name) + (".json" if row.output == "results" else ""))
        settings |= {"baseline.method": row.output, "baseline.path": path.as_posix()}
        settings["baseline.ids"] = (DATA / str(settings["dataset"] or "") / LABELS).as_posix()
        settings["evaluate.sweep"] = row.sweeps
    parts = catalog().parts
    for part in (*row.parts, *columns.parts):
        other = request.swaps.get(part, part)
        if _stands_for(part, other):
            settings |= parts[other]
        else:
            settings["answer.candidates"] = [other]
    return settings | dict(request.overrides)


def _stands_for(part: str, other: str) -> bool:
    """Return whether `other` is a part that sets the same sections."""
    own, others = ({key.split(".")[0] for key in catalog().parts.get(n, ())} for n in (part, other))
    return own == others


def _check(table: Table, request: Request) -> None:
    for name in request.rows:
        if slug(name) not in map(slug, table.rows):
            raise InputError(f"the table has no row {name!r}; choose from {'; '.join(table.rows)}")
    used = [part for rows in (table.rows.values(), table.columns) for r in rows for part in r.parts]
    for part, other in request.swaps.items():
        if part not in used:
            raise InputError(
                f"the table has no part {part!r}; swap one of {', '.join(sorted({*used}))}"
            )
        if not _stands_for(part, other) and "answer.candidates" not in catalog().parts[part]:
            fitting = (name for name in catalog().parts if name != part and _stands_for(part, name))
            raise InputError(f"{other!r} can't stand for {part}; choose from {', '.join(fitting)}")


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", text.lower()))
