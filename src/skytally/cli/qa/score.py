"""The command `qa score`."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path

from skytally.cli.arguments import Commands, add_command, add_overwrite, add_settings, settings
from skytally.writing import Output

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "turn verdicts into accuracy, caption metrics and comparisons"
    parser = add_command(commands, "score", summary, _score)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="VERDICTS.jsonl", help="as `qa judge` writes them")
    add("--out", required=True, type=Path, metavar="DIR", help="folder for tables and the figure")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add("--no-mlflow", action="store_true", help="log no runs")
    add_overwrite(parser)
    add_settings(parser)


def _score(args: argparse.Namespace) -> int:
    from skytally.qa.score import score_verdicts
    from skytally.qa.score.result import FILES, RECORD
    from skytally.reports.qa_score_text import score_lines
    from skytally.stages.layout import runs_folder
    from skytally.tracking.qa_runs import log_scores

    params = settings(args).score
    with Output(args.out / RECORD, "qa score", FILES, args.overwrite, args.files).staged() as out:
        scores = score_verdicts(args.files, out, params)
    for line in [json.dumps(asdict(scores))] if args.json else score_lines(scores):
        logger.info("%s", line)
    if args.json:
        logging.getLogger("skytally").setLevel(logging.WARNING)  # stdout has the object alone
    if not args.no_mlflow:
        used = {f"score.{key}": str(value) for key, value in params}
        log_scores(args.out, runs_folder(), used, {})
    return 0
