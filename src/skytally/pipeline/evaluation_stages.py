"""The stages `evaluate` and `track`: a run's scores, and its record in MLflow."""

import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from skytally.core.files import prepare_folder, read_json, runs_folder
from skytally.core.rendering import drawing
from skytally.core.results import SOURCE_LIST
from skytally.core.rle import MAX_MASK_PIXELS
from skytally.core.writing import STATE, sha256_of
from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.evaluation import api
from skytally.evaluation.comparison import RECORD_FILE
from skytally.evaluation.mapping import UNKNOWN, given_links, link_labels
from skytally.evaluation.metrics import METRICS
from skytally.integrations.audits import CHECKED_TAG, OBJECTS_TAG, metric_name
from skytally.integrations.tracking import Dataset, Outbox, Run, read_run, send_or_warn
from skytally.params import QA_SECTIONS, Params
from skytally.pipeline import layout
from skytally.pipeline.bookkeeping import MODEL_STAGES, fingerprints_of, times_of
from skytally.pipeline.provenance import as_settings, data_hash, flattened, run_name, run_tags
from skytally.pipeline.stages import Asked, Statistics, whole_scope
from skytally.recognition.instruction import Instruction

logger = logging.getLogger(__name__)

MAX_PICTURED = 100


# DVC expects its metrics and plots whether or not there was anything to score.
_UNSCORED = {
    "metrics.json": "{}\n",
    "errors.csv": "error,count\n",
    "thresholds.csv": "threshold,box_f1\n",
}


def evaluate(params: Params) -> None:
    """Score the objects against the labels, where there are any."""
    out = layout.METRICS.parent
    benchmark = load_benchmark(layout.produced(layout.BENCHMARK))
    asked = layout.read_record(layout.COUNTS, Asked).instruction
    labelled = _classes_with_objects()
    classes = _classes_asked(asked, benchmark, params) if labelled else []
    if not labelled.intersection(classes):
        logger.info("There are no labels for what was asked, so nothing is scored.")
        prepare_folder(out)
        for name, content in _UNSCORED.items():
            (out / name).write_text(content, encoding="ascii")
        return
    sizes = (image["width"] * image["height"] for image in read_json(layout.IMAGE_LIST)["images"])
    has_proposals = max(sizes) <= MAX_MASK_PIXELS
    api.evaluate(
        layout.LABELS,
        predictions=layout.produced(layout.OBJECTS),
        proposals=layout.PROPOSALS if params.baseline.uses_masks and has_proposals else None,
        benchmark=layout.BENCHMARK,
        classes=classes,
        skip_unlabelled=True,
        images=layout.data_folder(params) / "images",
        params=params,
        out=out,
        overwrite=True,  # the folder is DVC's
    )
    logger.info("Scores are in %s", out)


def _classes_with_objects() -> set[str]:
    labels = read_json(layout.produced(layout.LABELS))
    used = {
        annotation["category_id"]
        for annotation in labels["annotations"]
        if not annotation.get("iscrowd")
    }
    return {category["name"] for category in labels["categories"] if category["id"] in used}


def _classes_asked(asked: Instruction, benchmark: Benchmark, params: Params) -> list[str]:
    scope = whole_scope(benchmark, asked)
    if asked.setting == "open-subclass":
        return scope.subclasses_of(asked.text)
    if not asked.categories:
        return list(scope.known)
    given = given_links(params.evaluate.mapping, "evaluate.mapping", scope)
    links = link_labels(asked.categories, scope, given, nearest=lambda *_: UNKNOWN)
    if unknown := [label for label, link in links.items() if link == UNKNOWN]:
        logger.warning(
            "the benchmark has no class %s, so that is not scored; if it means one, "
            "say so in evaluate.mapping",
            ", ".join(map(repr, unknown)),
        )
    return [*dict.fromkeys(link.name for link in links.values() if link.name)]


def track(params: Params) -> None:
    """Log the whole pipeline run as one MLflow run."""
    statistics = layout.read_record(layout.STATISTICS, Statistics)
    times = {stage: known for stage in MODEL_STAGES if (known := times_of(layout.RESULTS / stage))}
    metrics = dict(flattened(read_json(layout.produced(layout.METRICS))))
    metrics |= dict(flattened(statistics.totals, "match."))
    metrics |= {metric_name("count", label): count for label, count in statistics.counts.items()}
    metrics |= _by_class()
    metrics |= {f"seconds.{stage}": spent.seconds for stage, spent in times.items()}
    if "match" in times:
        metrics["seconds.solver"] = times["match"].solver_seconds

    benchmark = load_benchmark(layout.BENCHMARK).name
    record = Run(
        name=_name(benchmark, params),
        seconds=sum(spent.seconds for spent in times.values()),
        dataset=Dataset(name=benchmark, digest=data_hash()),
        params=_settings(params) | {"data.benchmark": benchmark, "data.hash": data_hash()},
        metrics=metrics,
        tags=run_tags() | {OBJECTS_TAG: sha256_of(layout.OBJECTS), CHECKED_TAG: "unchecked"},
    )
    if layout.NIGHT.exists():
        night = read_run(layout.NIGHT)
        record.metrics |= night.metrics
        record.tags |= night.tags
    with Outbox(runs_folder()).adding(record) as artifacts:
        _copy_results(artifacts)
        if len(times) == len(MODEL_STAGES):
            seconds = sum((Counter(spent.images) for spent in times.values()), Counter[str]())
            _plot_times(statistics.objects_by_image, seconds, artifacts / "plots/time.png")
    send_or_warn(runs_folder())
    logger.info("Open %s", layout.REPORT)


def _name(benchmark: str, params: Params) -> str:
    asked = params.instruction
    counter = "given counts" if asked.counts else params.count.counter
    what, how = (asked.text or asked.setting)[:60], params.baseline.method or counter
    return run_name(
        f"{params.dataset or benchmark}: {what}, {how}, {params.match.scoring}",
        params,
        Params.model_fields.keys() - {"precision", "dataset", "zones", "alerts", *QA_SECTIONS},
        (
            *(f"instruction.{key}" for key in ("setting", "text", "counts", "finder")),
            *("count.counter", "baseline.method", "match.scoring"),
        ),
    )


def _by_class() -> dict[str, float]:
    path = layout.METRICS.with_name(RECORD_FILE)
    return {
        metric_name(metric, label): value
        for label, scores in (read_json(path)["per_class"] if path.exists() else {}).items()
        for metric, value in scores.items()
        if metric in METRICS
    }


def _settings(params: Params) -> dict[str, str]:
    values = params.model_dump(mode="json", exclude=set(QA_SECTIONS))
    # Its keys are labels, which MLflow may not allow in a name.
    values["evaluate"]["mapping"] = json.dumps(values["evaluate"]["mapping"])
    for stage in MODEL_STAGES:
        values.setdefault("fingerprint", {}).update(fingerprints_of(stage))
    return as_settings(values)


def _copy_results(artifacts: Path) -> None:
    # `copyfile` leaves out the permissions, and DVC's cache links can be read-only.
    copy = partial(shutil.copytree, copy_function=shutil.copyfile, dirs_exist_ok=True)
    copy(layout.METRICS.parent, artifacts, ignore=shutil.ignore_patterns(STATE))
    result = layout.OBJECTS.parent
    for file in (layout.PARAMS, Path("data.dvc"), *filter(Path.is_file, result.iterdir())):
        if file.name not in (SOURCE_LIST, "models.json", layout.STATISTICS.name):
            shutil.copyfile(file, artifacts / file.name)
    for folder in ("overlays", "report-files"):
        copy(result / folder, artifacts / folder, ignore=_beyond_the_first_images)
    if layout.NIGHT.exists():
        copy(layout.NIGHT / "artifacts", artifacts)


def _beyond_the_first_images(_: str, names: list[str]) -> list[str]:
    """An image's pictures are named by its number in the result."""
    numbers = {name: re.match(r"\d+(?=-)", name) for name in names}
    return [name for name, number in numbers.items() if number and int(number[0]) > MAX_PICTURED]


def _plot_times(objects: Mapping[str, int], seconds: Mapping[str, float], path: Path) -> None:
    """Both by image. The line is a least-squares fit."""
    counts, costs = list(objects.values()), [seconds[image] for image in objects]
    with drawing(path, (6, 4)) as figure:
        axes = figure.subplots()
        axes.scatter(counts, costs, alpha=0.6)
        if len(set(counts)) > 1:
            slope, intercept = np.polyfit(counts, costs, 1)
            ends = np.array([min(counts), max(counts)])
            axes.plot(ends, intercept + slope * ends, "k--", label=f"{slope:+.2f} s per object")
            axes.legend()
        axes.set(xlabel="Objects found in the image", ylabel="Seconds, all stages", ylim=(0, None))
        axes.locator_params("x", integer=True)
