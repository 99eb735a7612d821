"""The `qa` commands."""

import argparse
import json
import logging
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from skytally.cli.arguments import (
    SOME_INPUTS_FAILED,
    Commands,
    add_command,
    add_overwrite,
    add_settings,
    settings,
)
from skytally.core.writing import Output
from skytally.params.qa import FORMATS, TRACKS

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
        help="descriptions need a language model (default: labels)",
    )
    add("--labels", type=Path, metavar="PATH", help="their file or folder (default: as found)")
    add("--split", metavar="NAME|FILE", help="only the images in this list or subfolder")
    add("--max-images", type=_positive, metavar="N", help="only a seeded sample of the images")
    add("--decisions", type=Path, metavar="FILE", help="of `qa review` (default: in --out)")
    add_overwrite(parser)
    add_settings(parser)


def _generate(args: argparse.Namespace) -> int:
    from skytally.qa.folder import QAFolder
    from skytally.qa.generate import generate
    from skytally.qa.source import Origin

    origin = Origin(args.source, args.format, args.labels, args.split, args.max_images)
    folder = QAFolder(args.out)
    failed = generate(origin, args.tracks, folder, args.decisions, settings(args), args.overwrite)
    for image, cause in failed.items():
        logger.error("%s: %s", image, cause)
    logger.info("Wrote %s", folder.dataset)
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
    add = add_command(commands, "review", summary, _review).add_argument
    add("folder", type=Path, metavar="DIR", help="as `qa generate` wrote it, or results/qa")
    add(
        "--decisions",
        type=Path,
        metavar="FILE",
        help="where they are kept (default: DIR/decisions.jsonl; `dvc repro` reads "
        "review/decisions.jsonl)",
    )
    add("--port", type=_port, default=8765, metavar="N", help="0 is any (default: %(default)s)")


def _review(args: argparse.Namespace) -> int:
    from skytally.qa.folder import QAFolder, dataset_file
    from skytally.qa.review.queue import ReviewQueue
    from skytally.qa.review.server import ReviewServer, how_to_apply

    folder = QAFolder(dataset_file(args.folder).parent if args.folder.exists() else args.folder)
    queue = ReviewQueue(folder, args.decisions or folder.decisions)
    if not queue.items:
        logger.info("No pair is flagged or sampled. To review more, raise curate.sample.")
        return 0
    with ReviewServer(queue, args.port) as server, suppress(KeyboardInterrupt):
        logger.info("Open %s, and press Ctrl-C here to stop", server.url)
        logger.info("%s", how_to_apply(queue.path))
        server.serve_forever()
    logger.info("Decided: %d of %d pairs", len(queue.items) - queue.undecided(), len(queue.items))
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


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


def _check(args: argparse.Namespace) -> int:
    from skytally.integrations.gates import check_docs
    from skytally.qa.folder import QAFolder, dataset_file
    from skytally.qa.gates.dataset import check_file

    path = dataset_file(args.dataset)
    images = None if args.no_images else args.images or path.parent
    docs = args.docs or QAFolder(path.parent).dataset_docs
    check_docs(docs, args.overwrite)
    tables = check_file(path, images, docs)
    size = f"{len(tables.pairs)} pairs on {len(tables.images)} images"
    print(f"{path}: {size} pass; see {docs / 'index.html'}")
    return 0


_FIGURE = "question-types.png"


def _add_stats(commands: Commands) -> None:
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
    from skytally.qa.stats_tables import stats_lines, unknown_types_warning, write_stats

    stats = dataset_stats(dataset := dataset_file(args.dataset))
    if stats.unknown_types:
        logger.warning("%s: %s", dataset, unknown_types_warning(stats))
    if args.out:
        from skytally.qa.stats_plot import plot_types

        output = Output(args.out / "stats.json", "qa stats", [_FIGURE], args.overwrite, [dataset])
        with output.staged() as staging:
            write_stats(stats, staging)
            plot_types(stats, staging / _FIGURE)
    for line in [json.dumps(asdict(stats))] if args.json else stats_lines(stats):
        logger.info("%s", line)
    return 0


def _add_export(commands: Commands) -> None:
    summary = "write a data set as Parquet for Hugging Face, with a data card"
    parser = add_command(commands, "export", summary, _export)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier export")
    add(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the images' paths start from (default: the data set's folder)",
    )
    add_overwrite(parser)


def _export(args: argparse.Namespace) -> int:
    from skytally.qa.extra import require
    from skytally.qa.folder import dataset_file

    require("qa export", "pyarrow")
    from skytally.qa.export import export_dataset

    contents = export_dataset(dataset_file(args.dataset), args.out, args.images, args.overwrite)
    images, pairs = contents.images.total(), contents.pairs.total()
    logger.info("Wrote %d images and %d pairs to %s", images, pairs, args.out)
    return 0


def _add_answer(commands: Commands) -> None:
    parser = add_command(commands, "answer", "put a data set's questions to a model", _answer)
    add = parser.add_argument
    add("dataset", type=Path, metavar="QA.jsonl", help="a data set, or its folder")
    add(
        "--model",
        required=True,
        metavar="NAME",
        help="a preset such as smolvlm, local:MODEL, openai:MODEL, NAME:MODEL for the server at "
        "NAME_BASE_URL, blind, blind:NAME, or skytally",
    )
    add("--out", required=True, type=Path, metavar="FILE", help="the answers, as JSON Lines")
    add(
        "--images",
        type=Path,
        metavar="DIR",
        help="where the images' paths start from (default: the data set's folder)",
    )
    add_overwrite(parser)
    add_settings(parser)


def _answer(args: argparse.Namespace) -> int:
    from skytally.cache import ItemCache
    from skytally.models.backends import Backends
    from skytally.qa.answer import answer_questions
    from skytally.qa.folder import dataset_file

    params, dataset = settings(args), dataset_file(args.dataset)
    output = Output(args.out, "qa answer", overwrite=args.overwrite, inputs=[dataset])
    with output.staged() as staging:
        out = staging / args.out.name
        done = answer_questions(
            dataset, args.model, out, params, Backends(params), ItemCache(), args.images
        )
        if done.failed and not done.answered:
            output.keep_earlier(f"{dataset}: every question failed; {done.first_error}")
    logger.info(
        "%d answered, %d failed, %d abstained. Wrote %s",
        done.answered,
        done.failed,
        done.abstained,
        args.out,
    )
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", dataset, done.failed, done.first_error)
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
    params, source, out = settings(args), args.answers, args.out
    output = Output(out, "qa judge", overwrite=args.overwrite, inputs=[source])
    output.check()

    from skytally.cache import ItemCache
    from skytally.integrations.gates import check_docs
    from skytally.models.backends import Backends
    from skytally.qa.gates.answers import check_answers
    from skytally.qa.judge import judge_answers

    check_docs(docs := out.with_name(f"{out.stem}-data-docs"), args.overwrite)
    chosen = params.judge.model_copy(update={"kind": args.judge or params.judge.kind})
    with tempfile.TemporaryDirectory() as folder, output.staged() as staging:
        check_answers(source, checked := Path(folder, "checked.jsonl"), docs)
        done = judge_answers(checked, staging / out.name, chosen, Backends(params), ItemCache())
        if done.failed and not done.replies_read:
            output.keep_earlier(f"{source}: every request failed; {done.first_error}")

    counts = [f"{done.outcomes[name]} {name}" for name in ("correct", "wrong", "unscored")]
    if captions := done.outcomes["scored caption"]:
        counts.append(f"{captions} of the captions scored")
    logger.info("%s. Wrote %s", ", ".join(counts), out)
    if done.unusable:
        logger.warning(
            "%s: %d of the judge's replies can't be used; the first, on %s",
            *(source, done.unusable, done.first_unusable),
        )
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", source, done.failed, done.first_error)
    return SOME_INPUTS_FAILED if done.failed else 0


def _add_score(commands: Commands) -> None:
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
    from skytally.pipeline.layout import runs_folder
    from skytally.qa.score import score_verdicts
    from skytally.qa.score.result import FILES, RECORD
    from skytally.qa.score.text import score_lines
    from skytally.qa.score.tracking import log_scores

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
