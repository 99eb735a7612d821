"""The commands `evaluate` and `compare`."""

import argparse
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from skytally.cli.arguments import (
    SOME_INPUTS_FAILED,
    Commands,
    add_command,
    add_overwrite,
    add_settings,
    settings,
)
from skytally.cli.data import add_label_options

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    summary = "score predictions, counts or proposals against labels"
    evaluate = add_command(commands, "evaluate", summary, _evaluate)
    _add_truth(evaluate)
    _add_answers(evaluate)
    _add_scope(evaluate)
    add = evaluate.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object in place of the table")
    add("--out", type=Path, metavar="DIR", help="folder for tables, plots and a gallery")
    add("--images", type=Path, metavar="DIR", help="the images, for the gallery and for a layer")
    add_overwrite(evaluate)
    add_settings(evaluate)

    compare = add_command(commands, "compare", "test how evaluated runs differ", _compare)
    compare.add_argument("a", metavar="A", help="an --out folder of `evaluate`, or a run's name")
    compare.add_argument("others", nargs="+", metavar="B", help="others, each compared with A")
    compare.add_argument("--json", action="store_true", help="print one JSON object")


def _add_truth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the labels").add_argument
    add(
        "--truth",
        required=True,
        type=Path,
        metavar="PATH",
        help="a COCO file, a data set's folder, YOLO's data.yaml, or a vector layer",
    )
    add("--split", metavar="NAME|FILE", help="of a data set: only this list or subfolder, or `all`")
    add_label_options(add)


def _add_answers(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to score (at least one of these)").add_argument
    add("--predictions", type=Path, metavar="FILE", help="an objects.json or a COCO results list")
    add("--counts", type=Path, metavar="DIR", help="a folder of <image stem>.json, or a COCO file")
    add("--proposals", type=Path, metavar="FILE", help="masks with no labels, as from `propose`")
    add(
        "--first-category",
        type=int,
        choices=(0, 1),
        help="a results list numbers the truth's classes in order from this (default: as found)",
    )


def _add_scope(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how to score it").add_argument
    add("--benchmark", metavar="NAME", help="a built-in one or a YAML file, for its groups")
    add(
        "--setting",
        metavar="NAME",
        help="open-vocabulary, open-ended or open-subclass (default: as the predictions state)",
    )
    add("--subclass", metavar="PARENT", help="score only the kinds of this parent class")
    add("--classes", action="append", metavar='"A,B"', help="score only these classes")
    add("--mapping", type=Path, metavar="FILE", help="YAML lines such as `car: vehicle`")
    add(
        "--sweep",
        action=argparse.BooleanOptionalAction,
        help="score at the best threshold on the scores (default: only for a baseline with scores)",
    )
    add("--skip-unlabelled", action="store_true", help="leave out images that the truth lacks")


def _evaluate(args: argparse.Namespace) -> int:
    from skytally.evaluation.api import evaluate
    from skytally.evaluation.text import evaluation_lines

    evaluation = evaluate(
        args.truth,
        predictions=args.predictions,
        counts=args.counts,
        proposals=args.proposals,
        benchmark=args.benchmark,
        setting=args.setting,
        subclass=args.subclass,
        classes=args.classes and ",".join(args.classes),
        skip_unlabelled=args.skip_unlabelled,
        images=args.images,
        mapping=args.mapping,
        params=settings(args, {"evaluate.sweep": args.sweep}),
        out=args.out,
        overwrite=args.overwrite,
        split=args.split,
        layer=args.layer,
        class_field=args.class_field,
        iscrowd=args.iscrowd,
        first_category=args.first_category,
    )
    _print([json.dumps(evaluation.as_dict())] if args.json else evaluation_lines(evaluation))
    if args.out and not args.json:
        logger.info("Open %s", args.out / "gallery.html")
    # An image that failed in the run is part of its score. A file that we can't read is not.
    unread = args.counts and evaluation.coverage["counts"]["failed"]
    return SOME_INPUTS_FAILED if unread else 0


def _compare(args: argparse.Namespace) -> None:
    from skytally.evaluation.api import compare
    from skytally.evaluation.text import comparison_lines

    each = {other: compare(args.a, other) for other in args.others}
    if args.json:
        content = {other: comparison.as_dict() for other, comparison in each.items()}
        several = {"format_version": 1, "a": args.a, "comparisons": content}
        _print([json.dumps(content[args.others[0]] if len(args.others) == 1 else several)])
        return
    for other, comparison in each.items():
        _print([f"A: {args.a}", f"B: {other}", "", *comparison_lines(comparison), ""])
    if len(each) > 1:
        logger.info("The intervals are not corrected for the %d comparisons.", len(each))


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        logger.info("%s", line)
