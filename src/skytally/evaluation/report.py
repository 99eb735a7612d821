"""The tables and plots of `evaluate --out`. The same inputs give the same bytes."""

import json
import logging
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from skytally.core.extras import remedy_for
from skytally.core.files import replacing
from skytally.core.tables import as_text, write_table
from skytally.evaluation.comparison import write_record
from skytally.evaluation.gallery import write_gallery
from skytally.evaluation.mapping import Link, write_mapping
from skytally.evaluation.metrics import METRICS, TASKS, class_mean, rounded
from skytally.evaluation.result import Evaluation
from skytally.evaluation.scores import THRESHOLDS, Scores
from skytally.params.recognition import EvaluateParams

_COLUMNS = ("truth", *METRICS, *(f"{task}_{sum_}" for task in TASKS for sum_ in ("tp", "fp", "fn")))

logger = logging.getLogger(__name__)


def write_evaluation(
    evaluation: Evaluation,
    scores: Scores,
    links: Mapping[str, Link],
    params: EvaluateParams,
    images: Path | None,
    folder: Path,
) -> None:
    with replacing(folder / "metrics.json") as partial:
        partial.write_text(
            json.dumps(_tracked_metrics(evaluation), indent=2) + "\n", encoding="ascii"
        )
    records = evaluation.per_class
    columns = [name for name in _COLUMNS if any(name in record for record in records.values())]
    rows = ([as_text(name), *map(record.get, columns)] for name, record in records.items())
    write_table(["class", *columns], rows, folder / "per_class.csv")
    write_table(["error", "count"], evaluation.errors.items(), folder / "errors.csv")
    curve = () if scores.swept is None else map(rounded, class_mean(scores.swept))
    points = zip(THRESHOLDS.tolist(), curve, strict=False)
    write_table(["threshold", "box_f1"], points, folder / "thresholds.csv")
    write_mapping(links, folder / "mapping.yaml")
    write_record(evaluation, scores, params.iou, folder)
    if find_spec("matplotlib"):
        from skytally.evaluation.plots import write_plots

        write_plots(evaluation, scores, folder / "plots")
    else:
        logger.warning("no plots are drawn: %s", remedy_for("matplotlib"))
    write_gallery(scores.images, params, images, folder / "gallery.html")


def _tracked_metrics(evaluation: Evaluation) -> dict[str, object]:
    """Build `metrics.json`: numbers only, under keys that MLflow accepts and no model chose."""
    content: dict[str, object] = dict(evaluation.metrics)
    for name, (low, high) in evaluation.intervals.get("all", {}).items():
        if name.endswith("_f1"):
            content |= {f"{name}_low": low, f"{name}_high": high}
    if evaluation.threshold is not None:
        content["threshold"] = evaluation.threshold
    content |= {f"errors_{kind.lower()}": count for kind, count in evaluation.errors.items()}
    coverage = next(iter(evaluation.coverage.values()))
    content["images"] = coverage["images"]
    content |= {f"images_{state}": n for state, n in coverage.items() if state != "images"}
    content["objects_left_out"] = sum(evaluation.left_out.values())
    content |= {f"{side}_tokens": count for side, count in evaluation.tokens.items()}
    for group, means in evaluation.groups.items():
        key = "_".join(re.findall("[a-z0-9]+", group.lower()))[:100] or "group"
        while key in content:
            key += "_"
        content[key] = means
    return content
