"""The steps from imagery to scores, as functions and as `skytally qa` commands.

Each imports its step when it runs, since some need optional packages or are slow to import.
"""

import logging
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.files import runs_folder
from skytally.core.storage import refuse_urls
from skytally.core.writing import Output
from skytally.models import backends
from skytally.params import Params, load_params
from skytally.qa.folder import DOCS, GENERATED_FILES, QAFolder, dataset_file
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows, write_rows

if TYPE_CHECKING:
    from skytally.qa.answer import Coverage
    from skytally.qa.judge import JudgingSummary
    from skytally.qa.score.result import Scores

StrPath = str | os.PathLike[str]

logger = logging.getLogger(__name__)


def qa_generate(
    source: StrPath,
    *,
    format: str,
    out: StrPath,
    tracks: Sequence[str] = ("labels",),
    labels: StrPath | None = None,
    split: str | None = None,
    max_images: int | None = None,
    decisions: StrPath | None = None,
    params: Params | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Build a checked question-answer set. Return the cause for each description that failed.

    Args:
        source: A data set, as it is distributed.
        format: Of its labels.
        out: A folder for `qa.jsonl` and its images.
        tracks: `labels`, `descriptions` or both.
        labels: Their file or folder, if that is not in the usual place.
        split: Only the images in this subfolder or list.
        max_images: Only a seeded sample.
        decisions: Those of `skytally qa review`, if they are not in `out`.
        params: From `load_params`.
        overwrite: Also replace files that are not the unchanged output of an earlier run.
    """
    from skytally.integrations.gates import check_docs
    from skytally.qa.ask import ask_from_labels
    from skytally.qa.curate import curate
    from skytally.qa.describe import describe_images
    from skytally.qa.gates.dataset import check_dataset
    from skytally.qa.gates.labels import check_labels
    from skytally.qa.source import Origin

    refuse_urls(source, out, labels, decisions)
    chosen = {"qa.format": format.lower(), "qa.tracks": tracks, "qa.max_images": max_images}
    params = (params or Params()).model_copy(update={"qa": load_params(overrides=chosen).qa})
    origin = Origin(Path(source), format.lower(), _path(labels), split, max_images)
    if origin.format == "none" and not params.describes:
        raise InputError(
            f"{source}: has no labels to ask about; "
            "add --tracks descriptions, and name a capable model in describe.model"
        )
    if decisions and not os.path.exists(decisions):
        raise InputError(f"{decisions}: no such file; check the path")
    folder, inputs = QAFolder(Path(out)), (labels, decisions, dataset_file(origin.root))
    check_docs(folder.label_docs, overwrite)
    check_docs(folder.dataset_docs, overwrite)
    output = Output(folder.dataset, "qa generate", GENERATED_FILES, overwrite, inputs, [DOCS])
    models, cache, failed = backends.Backends(params), ItemCache(), {}
    with output.staged() as staging:
        new = QAFolder(staging, folder.root)
        check_labels(origin, params.source, new)
        ask_from_labels(new, params.ask, models, cache, params.from_labels)
        if params.describes:
            failed = describe_images(new, params.describe, models, cache)
        else:
            write_rows(new.descriptions, [])
        if failed and not any(row.vqa_pairs for row in read_rows(new.descriptions, ImageRecord)):
            image, cause = next(iter(failed.items()))
            output.keep_earlier(f"every description failed; {image}: {cause}")
        curate(new, _path(decisions) or folder.decisions, params, models, cache)
        check_dataset(new)
    for image, cause in failed.items():
        logger.error("%s: %s", image, cause)
    logger.info("Wrote %s", folder.dataset)
    return failed


def qa_answer(
    dataset: StrPath,
    *,
    model: str,
    out: StrPath,
    images: StrPath | None = None,
    params: Params | None = None,
    overwrite: bool = False,
) -> "Coverage":
    """Put a set's questions to a candidate, and write its answers to `out` as JSON Lines.

    `model` is named as for `skytally qa answer`. `images` is where the images' paths start from.
    Returns how many questions were `answered`, `failed` and `abstained` from.
    """
    from skytally.qa.answer import answer_questions

    refuse_urls(dataset, out, images)
    file, params = dataset_file(Path(dataset)), params or Params()
    output = Output(Path(out), "qa answer", overwrite=overwrite, inputs=[file])
    with output.staged() as staging:
        models, cache, new = backends.Backends(params), ItemCache(), staging / output.path.name
        done = answer_questions(file, model, new, params, models, cache, _path(images))
        if done.failed and not done.answered:
            output.keep_earlier(f"{file}: every question failed; {done.first_error}")
    counts = f"{done.answered} answered, {done.failed} failed, {done.abstained} abstained"
    logger.info("%s. Wrote %s", counts, out)
    if done.failed:
        logger.error("%s: %d failed; the first, on %s", file, done.failed, done.first_error)
    return done


def qa_judge(
    answers: StrPath, *, out: StrPath, params: Params | None = None, overwrite: bool = False
) -> "JudgingSummary":
    """Check a file of answers, and write each to `out` with the verdict of `judge.kind`.

    Returns the `outcomes` by verdict, and how many of the judge's requests `failed`.
    """
    refuse_urls(answers, out)
    out, params = Path(out), params or Params()
    output = Output(out, "qa judge", overwrite=overwrite, inputs=[answers])
    output.check()  # before the slow imports

    from skytally.integrations.gates import check_docs
    from skytally.qa.gates.answers import check_answers
    from skytally.qa.judge import judge_answers

    check_docs(docs := out.with_name(f"{out.stem}-data-docs"), overwrite)
    with tempfile.TemporaryDirectory() as folder, output.staged() as staging:
        check_answers(Path(answers), checked := Path(folder, "checked.jsonl"), docs)
        models, cache = backends.Backends(params), ItemCache()
        done = judge_answers(checked, staging / out.name, params.judge, models, cache)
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
    return done


def qa_score(
    verdicts: StrPath | Sequence[StrPath],
    *,
    out: StrPath,
    images: StrPath | None = None,
    mlflow: bool = True,
    params: Params | None = None,
    overwrite: bool = False,
) -> "Scores":
    """Score every model in the verdict files, and write the tables and pages to the folder `out`.

    `images` is where the images' paths start from. With `mlflow`, each model is logged as a run.
    """
    from skytally.integrations.tracking import Run
    from skytally.qa.score import score_verdicts
    from skytally.qa.score.pages import PAGE_FILES
    from skytally.qa.score.report import FILES, RECORD, log_scores

    given = [verdicts] if isinstance(verdicts, str | os.PathLike) else verdicts
    refuse_urls(*given, out, images)
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{images}: is not a folder; name the one that holds the images")
    files = [f for path in map(Path, given) for f in sorted(path.glob("*.jsonl")) or [path]]
    settings, start = (params or Params()).score, time.perf_counter()
    output = Output(Path(out, RECORD), "qa score", [*FILES, *PAGE_FILES], overwrite, files)
    with output.staged() as staging:
        scores = score_verdicts(files, staging, settings, _path(images))
    if mlflow:
        logged = {f"score.{key}": str(value) for key, value in settings}
        seconds = time.perf_counter() - start
        log_scores(
            output.folder,
            runs_folder(),
            lambda model: Run(name=f"qa: {model}", seconds=seconds, params=logged),
        )
    return scores


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)
