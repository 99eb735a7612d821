"""What each `skytally qa` command does around its step: staging the output, and reporting.

A command imports its step when it runs, since some need optional packages or are slow to import.
"""

import json
import logging
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.writing import Output
from skytally.models import backends
from skytally.params import Params
from skytally.qa.folder import DOCS, GENERATED_FILES, QAFolder, dataset_file
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows, write_rows

if TYPE_CHECKING:
    from skytally.qa.source import Origin

logger = logging.getLogger(__name__)

_STATS_FIGURE = "question-types.png"


def generate(
    origin: "Origin",
    tracks: Collection[str],
    out: Path,
    decisions: Path | None,
    params: Params,
    overwrite: bool,
) -> int:
    """Run the steps of the stages up to `qa-check`. Return the number of failed descriptions."""
    from skytally.integrations.gates import check_docs
    from skytally.qa.ask import ask_from_labels
    from skytally.qa.curate import curate
    from skytally.qa.describe import describe_images
    from skytally.qa.gates.dataset import check_dataset
    from skytally.qa.gates.labels import check_labels

    if origin.format == "none" and "descriptions" not in tracks:
        raise InputError(f"{origin.root}: has no labels to ask about; add --tracks descriptions")
    if decisions and not decisions.exists():
        raise InputError(f"{decisions}: no such file; check the path")
    folder, inputs = QAFolder(out), (origin.labels, decisions)
    check_docs(folder.label_docs, overwrite)
    check_docs(folder.dataset_docs, overwrite)
    output = Output(folder.dataset, "qa generate", GENERATED_FILES, overwrite, inputs, [DOCS])
    models, cache, failed = backends.Backends(params), ItemCache(), {}
    with output.staged() as staging:
        new = QAFolder(staging, folder.root)
        check_labels(origin, params.source, new)
        if "labels" in tracks:
            ask_from_labels(new, params.ask, models, cache)
        else:
            write_rows(new.label_pairs, [])
        if "descriptions" in tracks:
            failed = describe_images(new, params.describe, models, cache)
        else:
            write_rows(new.descriptions, [])
        if failed and not any(row.vqa_pairs for row in read_rows(new.descriptions, ImageRecord)):
            image, cause = next(iter(failed.items()))
            output.keep_earlier(f"every description failed; {image}: {cause}")
        curate(new, decisions or folder.decisions, params, models, cache)
        check_dataset(new)
    for image, cause in failed.items():
        logger.error("%s: %s", image, cause)
    logger.info("Wrote %s", folder.dataset)
    return len(failed)


def review(path: Path, decisions: Path | None, port: int) -> None:
    """Serve the review page until Ctrl-C."""
    from skytally.integrations.server import listening, url_of
    from skytally.qa.review import ReviewQueue, how_to_apply, page_of

    folder = QAFolder(dataset_file(path).parent if path.exists() else path)
    queue = ReviewQueue(folder, decisions or folder.decisions)
    if not queue.items:
        logger.info("No pair is flagged or sampled. To review more, raise curate.sample.")
        return
    server = listening(page_of(queue), port)
    logger.info("Open %s, and press Ctrl-C here to stop", url_of(server))
    logger.info("%s", how_to_apply(queue.path))
    server.serve_forever()
    logger.info("Decided: %d of %d pairs", len(queue.items) - queue.undecided(), len(queue.items))


def check(
    path: Path, images: Path | None, no_images: bool, docs: Path | None, overwrite: bool
) -> None:
    from skytally.integrations.gates import check_docs
    from skytally.qa.gates.dataset import check_file

    dataset = dataset_file(path)
    check_docs(docs := docs or QAFolder(dataset.parent).dataset_docs, overwrite)
    tables = check_file(dataset, None if no_images else images or dataset.parent, docs)
    size = f"{len(tables.pairs)} pairs on {len(tables.images)} images"
    print(f"{dataset}: {size} pass; see {docs / 'index.html'}")


def stats(path: Path, out: Path | None, as_json: bool, overwrite: bool) -> None:
    from skytally.qa.stats import dataset_stats, plot_types, stats_lines, write_stats

    found = dataset_stats(dataset := dataset_file(path))
    if out:
        output = Output(out / "stats.json", "qa stats", [_STATS_FIGURE], overwrite, [dataset])
        with output.staged() as staging:
            write_stats(found, staging)
            plot_types(found, staging / _STATS_FIGURE)
    for line in [json.dumps(asdict(found))] if as_json else stats_lines(found):
        logger.info("%s", line)


def export(path: Path, out: Path, images: Path | None, overwrite: bool) -> None:
    from skytally.qa.export import export_dataset

    contents = export_dataset(dataset_file(path), out, images, overwrite)
    logger.info(
        "Wrote %d images and %d pairs to %s", contents.images.total(), contents.pairs.total(), out
    )


def answer(
    path: Path, model: str, out: Path, images: Path | None, params: Params, overwrite: bool
) -> int:
    """Return the number of questions that failed."""
    from skytally.qa.answer import answer_questions

    dataset = dataset_file(path)
    output = Output(out, "qa answer", overwrite=overwrite, inputs=[dataset])
    with output.staged() as staging:
        models, cache = backends.Backends(params), ItemCache()
        done = answer_questions(dataset, model, staging / out.name, params, models, cache, images)
        if done.failed and not done.answered:
            output.keep_earlier(f"{dataset}: every question failed; {done.first_error}")
    counts = f"{done.answered} answered, {done.failed} failed, {done.abstained} abstained"
    logger.info("%s. Wrote %s", counts, out)
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", dataset, done.failed, done.first_error)
    return done.failed


def judge(answers: Path, out: Path, kind: str | None, params: Params, overwrite: bool) -> int:
    """Gate the answers and judge them. Return the number of the judge's requests that failed."""
    output = Output(out, "qa judge", overwrite=overwrite, inputs=[answers])
    output.check()  # before the slow imports

    from skytally.integrations.gates import check_docs
    from skytally.qa.gates.answers import check_answers
    from skytally.qa.judge import judge_answers

    check_docs(docs := out.with_name(f"{out.stem}-data-docs"), overwrite)
    chosen = params.judge.model_copy(update={"kind": kind or params.judge.kind})
    with tempfile.TemporaryDirectory() as folder, output.staged() as staging:
        check_answers(answers, checked := Path(folder, "checked.jsonl"), docs)
        models, cache = backends.Backends(params), ItemCache()
        done = judge_answers(checked, staging / out.name, chosen, models, cache)
        if done.failed and not done.replies_read:
            output.keep_earlier(f"{answers}: every request failed; {done.first_error}")

    counts = [f"{done.outcomes[name]} {name}" for name in ("correct", "wrong", "unscored")]
    if captions := done.outcomes["scored caption"]:
        counts.append(f"{captions} of the captions scored")
    logger.info("%s. Wrote %s", ", ".join(counts), out)
    if done.unusable:
        logger.warning(
            "%s: %d of the judge's replies can't be used; the first, on %s",
            *(answers, done.unusable, done.first_unusable),
        )
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", answers, done.failed, done.first_error)
    return done.failed


def score(
    files: Sequence[Path],
    out: Path,
    runs: Path | None,
    params: Params,
    as_json: bool,
    overwrite: bool,
) -> None:
    """Score verdicts, and log MLflow runs through the folder `runs` unless it is `None`."""
    from skytally.qa.score import score_verdicts
    from skytally.qa.score.report import FILES, RECORD, log_scores, score_lines

    with Output(out / RECORD, "qa score", FILES, overwrite, files).staged() as staging:
        scores = score_verdicts(files, staging, params.score)
    for line in [json.dumps(asdict(scores))] if as_json else score_lines(scores):
        logger.info("%s", line)
    if as_json:
        logging.getLogger("skytally").setLevel(logging.WARNING)  # stdout has the object alone
    if runs:
        log_scores(out, runs, {f"score.{key}": str(value) for key, value in params.score}, {})
