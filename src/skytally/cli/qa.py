"""The arguments of the `qa` commands. What they do is in `qa/api.py` and `qa/commands.py`."""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path

from skytally.cli.arguments import (
    SOME_INPUTS_FAILED,
    Commands,
    add_command,
    add_overwrite,
    add_port,
    add_settings,
    settings,
)
from skytally.params.qa import FORMATS, TRACKS

_IMAGES_HELP = "where the images' paths start from (default: the data set's folder)"

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    qa = add_command(commands, "qa", "build question-answer sets, and benchmark models on them")
    actions = qa.add_subparsers(metavar="ACTION", required=True)
    _add_generate(actions)
    _add_review(actions)
    _add_check(actions)
    _add_stats(actions)
    _add_export(actions)
    _add_answer(actions)
    _add_judge(actions)
    _add_score(actions)


def _add_generate(commands: Commands) -> None:
    summary = "build a checked question-answer set from imagery"
    parser = add_command(commands, "generate", summary, _generate)
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a data set, as it is distributed")
    add("--format", required=True, type=str.lower, choices=FORMATS, help="of the labels")
    add("--out", required=True, type=Path, metavar="DIR", help="for qa.jsonl and its images")
    add(
        "--tracks",
        type=_tracks,
        default=("labels",),
        metavar=",".join(TRACKS),
        help="descriptions come from describe.model, or else from the labels (default: labels)",
    )
    add("--labels", type=Path, metavar="PATH", help="their file or folder (default: as found)")
    add("--split", metavar="NAME|FILE", help="only the images in this list or subfolder")
    add("--max-images", type=_positive, metavar="N", help="only a seeded sample of the images")
    add("--decisions", type=Path, metavar="FILE", help="of `qa review` (default: in --out)")
    add_overwrite(parser)
    add_settings(parser)


def _generate(args: argparse.Namespace) -> int:
    from skytally.qa.api import qa_generate

    failed = qa_generate(
        args.source,
        format=args.format,
        out=args.out,
        tracks=args.tracks,
        labels=args.labels,
        split=args.split,
        max_images=args.max_images,
        decisions=args.decisions,
        params=settings(args),
        overwrite=args.overwrite,
    )
    return SOME_INPUTS_FAILED if failed else 0


def _tracks(text: str) -> tuple[str, ...]:
    tracks = tuple(text.lower().replace(",", " ").split())
    if not tracks or not set(tracks) <= set(TRACKS):
        raise argparse.ArgumentTypeError(f"{text!r} is not one or both of {','.join(TRACKS)}")
    return tracks


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _add_review(commands: Commands) -> None:
    summary = "accept, edit or reject the flagged pairs and a sample of the rest, in a browser"
    parser = add_command(commands, "review", summary, _review)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="as `qa generate` wrote it, or results/qa")
    add(
        "--decisions",
        type=Path,
        metavar="FILE",
        help="where they are kept (default: DIR/decisions.jsonl; `dvc repro` reads "
        "review/decisions.jsonl)",
    )
    add_port(parser, 8765)


def _review(args: argparse.Namespace) -> None:
    from skytally.qa.commands import review

    review(args.folder, args.decisions, args.port)


def _add_check(commands: Commands) -> None:
    summary = "run the data set's gate on any question-answer set in RSVLM-QA's layout"
    parser = add_command(commands, "check", summary, _check)
    add, add_one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("dataset", type=Path, metavar="PATH", help="a JSON Lines file, or the folder of qa.jsonl")
    add(
        "--docs", type=Path, metavar="DIR", help="for the report (default: data-docs/dataset there)"
    )
    add_one_of("--images", type=Path, metavar="DIR", help="where the image paths start from")
    add_one_of("--no-images", action="store_true", help="leave out the checks on image files")
    add_overwrite(parser)


def _check(args: argparse.Namespace) -> None:
    from skytally.qa.commands import check

    check(args.dataset, args.images, args.no_images, args.docs, args.overwrite)


def _add_stats(commands: Commands) -> None:
    summary = "count a data set's images, pairs, words and types"
    parser = add_command(commands, "stats", summary, _stats)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add("--out", type=Path, metavar="DIR", help="folder for the tables and the figure")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add_overwrite(parser)


def _stats(args: argparse.Namespace) -> None:
    from skytally.qa.commands import stats

    stats(args.dataset, args.out, args.json, args.overwrite)


def _add_export(commands: Commands) -> None:
    summary = "write a data set as Parquet for Hugging Face, with a data card"
    parser = add_command(commands, "export", summary, _export)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier export")
    add("--images", type=Path, metavar="DIR", help=_IMAGES_HELP)
    add_overwrite(parser)


def _export(args: argparse.Namespace) -> None:
    from skytally.qa.commands import export

    export(args.dataset, args.out, args.images, args.overwrite)


def _add_answer(commands: Commands) -> None:
    parser = add_command(commands, "answer", "put a data set's questions to a model", _answer)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add(
        "--model",
        required=True,
        metavar="NAME",
        help="a preset such as smolvlm, local:MODEL, openai:MODEL, NAME:MODEL for the server at "
        "NAME_BASE_URL, blind, blind:NAME, skytally, or your own module:Class",
    )
    add("--out", required=True, type=Path, metavar="FILE", help="the answers, as JSON Lines")
    add("--images", type=Path, metavar="DIR", help=_IMAGES_HELP)
    add_overwrite(parser)
    add_settings(parser)


def _answer(args: argparse.Namespace) -> int:
    from skytally.qa.api import qa_answer

    done = qa_answer(
        args.dataset,
        model=args.model,
        out=args.out,
        images=args.images,
        params=settings(args),
        overwrite=args.overwrite,
    )
    return SOME_INPUTS_FAILED if done.failed else 0


def _add_judge(commands: Commands) -> None:
    parser = add_command(commands, "judge", "check a model's answers, and mark each", _judge)
    add = parser.add_argument
    add("answers", type=Path, metavar="ANSWERS.jsonl", help="flat rows, or RSVLM-QA's answer file")
    add("--out", required=True, type=Path, metavar="FILE", help="the verdicts, as JSON Lines")
    add(
        "--judge",
        type=str.lower,
        choices=("rules", "local", "llm"),
        help="rules need no model, local adds an entailment model, and llm asks judge.model "
        "(default: judge.kind, which is local)",
    )
    add_overwrite(parser)
    add_settings(parser)


def _judge(args: argparse.Namespace) -> int:
    from skytally.qa.api import qa_judge

    params = settings(args, {"judge.kind": args.judge})
    done = qa_judge(args.answers, out=args.out, params=params, overwrite=args.overwrite)
    return SOME_INPUTS_FAILED if done.failed else 0


def _add_score(commands: Commands) -> None:
    summary = "turn verdicts into accuracy, caption metrics and comparisons"
    parser = add_command(commands, "score", summary, _score)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="VERDICTS.jsonl", help="from `qa judge` or RSVLM-QA")
    add("--out", required=True, type=Path, metavar="DIR", help="folder for tables and pages")
    add(
        "--images",
        type=Path,
        metavar="DIR",
        help="the data set's folder (default: as found nearby)",
    )
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    add("--no-mlflow", action="store_true", help="log no runs")
    add_overwrite(parser)
    add_settings(parser)


def _score(args: argparse.Namespace) -> None:
    from skytally.qa.api import qa_score
    from skytally.qa.score.pages import PAGE
    from skytally.qa.score.report import score_lines

    if args.json:
        logging.getLogger("skytally").setLevel(logging.WARNING)  # stdout has the object alone
    scores = qa_score(
        args.files,
        out=args.out,
        images=args.images,
        mlflow=not args.no_mlflow,
        params=settings(args),
        overwrite=args.overwrite,
    )
    if args.json:
        print(json.dumps(asdict(scores)))
    for line in (*score_lines(scores), f"Open {args.out / PAGE}"):
        logger.info("%s", line)
