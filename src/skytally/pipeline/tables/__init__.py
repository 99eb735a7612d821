"""`skytally table`: one of the papers' results tables, made here and shown beside the paper's."""

import json
import logging
from dataclasses import asdict

from skytally.core.errors import InputError
from skytally.params import load_params
from skytally.pipeline.layout import PARAMS
from skytally.pipeline.tables.catalog import Line, Request, Run, catalog, lines_of, slug
from skytally.pipeline.tables.cells import outcome_of, table_lines, with_comparable_averages
from skytally.pipeline.tables.experiments import Experiments
from skytally.pipeline.tables.needs import lacks_of, paid_calls

logger = logging.getLogger(__name__)


def list_tables() -> None:
    for name, table in catalog().tables.items():
        logger.info("%-18s %s", name, table.title)


def make_table(name: str, request: Request, dry_run: bool, as_json: bool) -> int:
    """Say what is lacking, make the runs that can be made, and print. Return how many failed."""
    if (table := catalog().tables.get(slug(name))) is None:
        raise InputError(f"there is no table {name!r}; choose from {', '.join(catalog().tables)}")
    experiments, say = Experiments(), logger.warning if as_json else logger.info
    lines = list(lines_of(table, request, load_params(file=PARAMS)))
    runs = {experiments.name_of(run): run for line in lines for run in line.runs}
    lacks = {key: [*lacks_of(run)] for key, run in runs.items() if not experiments.is_finished(run)}
    due = [runs[key] for key in lacks if not lacks[key]]

    for lack in dict.fromkeys(lack for listed in lacks.values() for lack in listed):
        say("Lacking %s", lack)
    calls, is_exact = paid_calls(due)
    say(
        "Of %d runs, %d are finished, %d can't be made here, and %d are due, with %s%d paid calls.",
        *(len(runs), len(runs) - len(lacks), len(lacks) - len(due), len(due)),
        *("" if is_exact else "at most ", calls),
    )
    if due and not dry_run:
        experiments.make(due)

    def why_not_run(line: Line) -> str | None:
        for key in (experiments.name_of(r) for r in line.runs if not experiments.is_finished(r)):
            if lacks[key]:
                return f"it lacks {', '.join(lack.partition(': ')[0] for lack in lacks[key])}"
            return "it is due" if dry_run else f"it failed, as `dvc queue logs {key}` shows"
        return None

    def scores_of(run: Run) -> dict[str, object]:
        return experiments.scores_of(run) or {}

    outcomes = with_comparable_averages(
        [
            outcome_of(
                line,
                [*map(experiments.name_of, line.runs)],
                [*map(scores_of, line.runs)],
                why_not_run(line),
            )
            for line in lines
        ]
    )
    if as_json:
        content = {"table": slug(name), "set": request.overrides, "rows": [*map(asdict, outcomes)]}
        logger.info("%s", json.dumps({"format_version": 1} | content))
    else:
        changed = ", ".join(f"{key}={value}" for key, value in request.overrides.items())
        title = f"{slug(name)}: {table.title}" + (f" (all with {changed})" if changed else "")
        for text in ("", title, "", *table_lines(outcomes)):
            logger.info("%s", text)
    return 0 if dry_run else sum(not experiments.is_finished(run) for run in due)
