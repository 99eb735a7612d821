"""The whole pipeline run as one MLflow run."""

import json
import logging
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from skytally.core.files import read_json, replacing
from skytally.core.writing import STATE
from skytally.datasets.benchmark import load_benchmark
from skytally.integrations.outbox import Outbox, Run
from skytally.integrations.tracking import send_or_warn
from skytally.params import QA_SECTIONS, Params
from skytally.pipeline import layout
from skytally.pipeline.bookkeeping import MODEL_STAGES, models_of, times_of
from skytally.pipeline.provenance import as_settings, data_hash, flattened, run_tags
from skytally.pipeline.stages import Statistics

logger = logging.getLogger(__name__)

MAX_OVERLAYS = 100


def track_stage(params: Params) -> None:
    statistics = layout.read_record(layout.STATISTICS, Statistics)
    times = {stage: known for stage in MODEL_STAGES if (known := times_of(stage))}
    metrics = dict(flattened(read_json(layout.produced(layout.METRICS))))
    metrics |= dict(flattened(statistics.totals, "match."))
    metrics |= {f"seconds.{stage}": one.seconds for stage, one in times.items()}
    if "match" in times:
        metrics["seconds.solver"] = times["match"].solver_seconds

    benchmark = load_benchmark(layout.BENCHMARK).name
    record = Run(
        name=os.environ.get("DVC_EXP_NAME") or _name(benchmark, params),
        params=_settings(params) | {"data.benchmark": benchmark, "data.hash": data_hash()},
        metrics=metrics,
        tags=run_tags(),
    )
    with Outbox(layout.runs_folder()).adding(record) as artifacts:
        _copy_results(artifacts)
        if len(times) == len(MODEL_STAGES):
            seconds = sum((Counter(one.images) for one in times.values()), Counter[str]())
            plot_times(statistics.objects_by_image, seconds, artifacts / "plots/time.png")
    send_or_warn(layout.runs_folder())
    logger.info("Open %s", layout.REPORT)


def _name(benchmark: str, params: Params) -> str:
    asked = params.instruction
    counter = "given counts" if asked.counts else params.count.counter
    what, how = (asked.text or asked.setting)[:60], params.baseline.method or counter
    return f"{benchmark}: {what}, {how}, {params.match.scoring}"


def _settings(params: Params) -> dict[str, str]:
    values = params.model_dump(mode="json", exclude=set(QA_SECTIONS))
    # Its keys are labels, which MLflow may not allow in a name.
    values["evaluate"]["mapping"] = json.dumps(values["evaluate"]["mapping"])
    for used in map(models_of, MODEL_STAGES):
        values["precision"] = used.precision or values["precision"]
        values.setdefault("fingerprint", {}).update(used.fingerprints)
    return as_settings(values)


def _copy_results(artifacts: Path) -> None:
    # `copyfile` leaves out the permissions, and DVC's cache links can be read-only.
    shutil.copytree(
        layout.METRICS.parent,
        artifacts,
        ignore=shutil.ignore_patterns(STATE),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    for file in (layout.PARAMS, Path("data.dvc"), layout.OBJECTS.with_name("counts.csv")):
        shutil.copyfile(file, artifacts / file.name)
    (artifacts / "overlays").mkdir()
    for overlay in sorted(layout.OBJECTS.parent.glob("overlays/*"))[:MAX_OVERLAYS]:
        shutil.copyfile(overlay, artifacts / "overlays" / overlay.name)


def plot_times(objects: Mapping[str, int], seconds: Mapping[str, float], path: Path) -> None:
    """Both by image. The line is a least-squares fit."""
    counts, costs = list(objects.values()), [seconds[image] for image in objects]
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(counts, costs, alpha=0.6)
    if len(set(counts)) > 1:
        slope, intercept = np.polyfit(counts, costs, 1)
        ends = np.array([min(counts), max(counts)])
        axes.plot(ends, intercept + slope * ends, "k--", label=f"{slope:+.2f} s per object")
        axes.legend()
    axes.set(xlabel="Objects found in the image", ylabel="Seconds, all stages", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
