"""The stages that `dvc.yaml` calls `qa-<name>`.

Each gate imports its own checks, since Great Expectations would add seconds to every other stage.
"""

import logging
import shutil
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.core.files import prepare_folder, read_json, runs_folder
from skytally.core.writing import Output, sha256_of
from skytally.datasets.benchmark import load_benchmark
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS
from skytally.integrations.tracking import Dataset, Outbox, Run, send_or_warn
from skytally.models.backends import Backends
from skytally.params import QA_SECTIONS, Params
from skytally.params.qa import FIXED, QAParams
from skytally.pipeline.bookkeeping import timed, times_of
from skytally.pipeline.layout import PARAMS, RESULTS, data_folder, produced, tracked_input
from skytally.pipeline.provenance import as_settings, data_hash, run_name, run_tags
from skytally.qa.answer import answer_questions, file_stem
from skytally.qa.ask import ask_from_labels
from skytally.qa.curate import curate
from skytally.qa.describe import describe_images
from skytally.qa.folder import SOURCE_FILES, QAFolder
from skytally.qa.judge import judge_answers
from skytally.qa.records import ImageRecord
from skytally.qa.rows import read_rows, write_rows
from skytally.qa.score import score_verdicts
from skytally.qa.score.report import log_scores
from skytally.qa.source import Origin

logger = logging.getLogger(__name__)

FOLDER = QAFolder(RESULTS / "qa")
DECISIONS = Path("review/decisions.jsonl")
ANSWERS = RESULTS / "qa-answer"
CHECKED_ANSWERS = RESULTS / "qa-check-answers"
VERDICTS = RESULTS / "qa-judge"
SCORES = RESULTS / "qa-score"
ANSWER_DOCS = FOLDER.root / "data-docs/answers"


def candidate_files(folder: Path) -> list[Path]:
    return sorted(produced(folder).glob("*.jsonl"))


def qa_source(params: Params) -> None:
    from skytally.qa.gates.labels import check_labels

    # The files are DVC's. It shares their folder among several stages, so none is the main one.
    output = Output(FOLDER.root / "qa-source", "stage qa-source", SOURCE_FILES, overwrite=True)
    with output.staged() as staging:
        origin = _origin(params.qa, data_folder(params))
        check_labels(origin, params.source, QAFolder(staging, FOLDER.root))


def _origin(params: QAParams, data: Path) -> Origin:
    if params.path and params.is_fixed:
        return Origin(tracked_input(params.path), FIXED, max_images=params.max_images)
    if (params.path is None) != (params.format is None):
        raise InputError(f"{PARAMS}: qa.path and qa.format go together; set both, or neither")
    if params.path and params.format:
        return Origin(tracked_input(params.path), params.format, max_images=params.max_images)
    labels: Path | None = data / LABELS if (data / LABELS).exists() else None
    return Origin(data / IMAGES, "coco" if labels else "none", labels, max_images=params.max_images)


def qa_ask(params: Params) -> None:
    with timed(FOLDER.label_pairs):
        ask_from_labels(FOLDER, params.ask, Backends(params), ItemCache(), params.from_labels)


def qa_describe(params: Params) -> None:
    if not params.describes:
        write_rows(FOLDER.descriptions, [])
        return
    with timed(FOLDER.descriptions):
        failed = describe_images(FOLDER, params.describe, Backends(params), ItemCache())
    if failed:
        image, cause = next(iter(failed.items()))
        some = any(row.vqa_pairs for row in read_rows(FOLDER.descriptions, ImageRecord))
        report_failures("qa-describe", f"{len(failed)} images", f"{image}: {cause}", some)


def qa_curate(params: Params) -> None:
    with timed(FOLDER.curated):
        curate(FOLDER, DECISIONS, params, Backends(params), ItemCache())


def qa_check(_: Params) -> None:
    from skytally.qa.gates.dataset import check_dataset

    if any(path.stat().st_size for path in (FOLDER.labels, FOLDER.descriptions, FOLDER.fixed)):
        check_dataset(FOLDER)
        return
    # Recognition needs no labels, and `dvc repro` runs both.
    logger.warning("There are no labels and no describe.model, so there is nothing to ask about.")
    write_rows(FOLDER.dataset, [])


_DATASET_SECTIONS = {"qa", "source", "ask", "describe", "curate"}
_OF_THE_NAME = ("qa.path", "qa.format", "answer.candidates")
_FIGURES = ("images", "generated", "kept", "kept_unreviewed", "removed", "share_removed")


def qa_track_dataset(params: Params) -> None:
    report = read_json(produced(FOLDER.curation))
    settings = as_settings(params.model_dump(mode="json", include=_DATASET_SECTIONS))
    data = _dataset(params)
    record = Run(
        name=run_name(f"qa data set: {data.name}", params, _DATASET_SECTIONS, _OF_THE_NAME),
        seconds=_seconds(FOLDER.label_pairs, FOLDER.descriptions, FOLDER.curated),
        dataset=data,
        params=settings | {"data.hash": data_hash()},
        metrics={name: report[name] for name in _FIGURES if report[name] is not None},
        tags={"task": "qa-dataset"} | run_tags(),
    )
    with Outbox(runs_folder()).adding(record) as artifacts:
        for file in (PARAMS, FOLDER.curation):
            shutil.copyfile(file, artifacts / file.name)
    send_or_warn(runs_folder())


def qa_answer(params: Params) -> None:
    dataset, models, cache = produced(FOLDER.dataset), Backends(params), ItemCache()
    prepare_folder(ANSWERS)
    for candidate in params.answer.candidates if dataset.stat().st_size else ():
        with timed(out := ANSWERS / f"{file_stem(candidate)}.jsonl"):
            done = answer_questions(dataset, candidate, out, params, models, cache)
        if done.failed:
            items = f"{done.failed} questions to {candidate}"
            report_failures("qa-answer", items, done.first_error, bool(done.answered))


def qa_check_answers(_: Params) -> None:
    from skytally.qa.gates.answers import check_answers

    prepare_folder(CHECKED_ANSWERS)
    for file in candidate_files(ANSWERS):
        check_answers(file, CHECKED_ANSWERS / file.name, ANSWER_DOCS / file.stem)


def qa_judge(params: Params) -> None:
    models, cache = Backends(params), ItemCache()
    prepare_folder(VERDICTS)
    for file in candidate_files(CHECKED_ANSWERS):
        with timed(out := VERDICTS / file.name):
            summary = judge_answers(file, out, params.judge, models, cache)
        if lost := summary.failed + summary.unusable:
            first = summary.first_error or summary.first_unusable
            items = f"{lost} answers in {file.name}"
            report_failures("qa-judge", items, first, bool(summary.replies_read))


def qa_score(params: Params) -> None:
    score_verdicts(candidate_files(VERDICTS), SCORES, params.score, FOLDER.root)


def qa_track(params: Params) -> None:
    settings = as_settings(params.model_dump(mode="json", include=set(QA_SECTIONS)))
    settings["data.hash"] = data_hash()
    data = _dataset(params)

    def run_of(model: str) -> Run:
        file, said = f"{file_stem(model)}.jsonl", f"qa: {model} on {data.name}"
        name = run_name(said, params, QA_SECTIONS, _OF_THE_NAME)
        return Run(
            # The candidates of a named experiment share its name.
            name=name if said in name else f"{name}: {model}",
            seconds=_seconds(ANSWERS / file, VERDICTS / file),
            dataset=data,
            params=settings,
            tags=run_tags(),
        )

    log_scores(produced(SCORES), runs_folder(), run_of, [PARAMS, FOLDER.curation])


def _dataset(params: Params) -> Dataset:
    data = data_folder(params)
    name = Path(params.qa.path or data).stem
    if not params.qa.path and (data / BENCHMARK).exists():
        name = load_benchmark(data / BENCHMARK).name
    return Dataset(name=name, digest=sha256_of(produced(FOLDER.dataset)))


def _seconds(*results: Path) -> float:
    return sum(times.seconds for result in results if (times := times_of(result)))


def report_failures(stage: str, items: str, first: str | None, some_succeeded: bool) -> None:
    """Stop the stage if every item failed, and else warn and say how to retry."""
    if not some_succeeded:
        raise InputError(f"{stage} failed on all {items}. The first: {first}")
    logger.warning(
        "%s failed on %s; to retry failed requests, run `dvc repro --force --single-item %s` and "
        "then `dvc repro`. The first: %s",
        *(stage, items, stage, first),
    )
