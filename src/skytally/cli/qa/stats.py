"""The command `qa stats`."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path

from skytally.cli.arguments import Commands, add_command, add_overwrite
from skytally.writing import Output

_FIGURE = "question-types.png"

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "count a data set's images, pairs, words and types"
    parser = add_command(commands, "stats", summary, _stats)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add("--out", type=Path, metavar="DIR", help="folder for the tables and the figure")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add_overwrite(parser)


def _stats(args: argparse.Namespace) -> int:
    from skytally.qa.folder import dataset_file
    from skytally.qa.stats import dataset_stats
    from skytally.reports.qa_stats_tables import stats_lines, unknown_types_warning, write_stats

    stats = dataset_stats(dataset := dataset_file(args.dataset))
    if stats.unknown_types:
        logger.warning("%s: %s", dataset, unknown_types_warning(stats))
    if args.out:
        from skytally.reports.qa_stats_plot import plot_types

        output = Output(args.out / "stats.json", "qa stats", [_FIGURE], args.overwrite, [dataset])
        with output.staged() as staging:
            write_stats(stats, staging)
            plot_types(stats, staging / _FIGURE)
    for line in [json.dumps(asdict(stats))] if args.json else stats_lines(stats):
        logger.info("%s", line)
    return 0
