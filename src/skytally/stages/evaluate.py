"""The objects scored against the labels, where there are any."""

import logging

from skytally.datasets.benchmark import Benchmark, load_benchmark
from skytally.evaluation.api import evaluate
from skytally.evaluation.mapping import UNKNOWN, given_links, link_labels
from skytally.files import prepare_folder, read_json
from skytally.params import Params
from skytally.recognition.instruction import Instruction
from skytally.stages import layout
from skytally.stages.count import Asked
from skytally.stages.scope import whole_scope

# DVC expects its metrics and plots whether or not there was anything to score.
_UNSCORED = {
    "metrics.json": "{}\n",
    "errors.csv": "error,count\n",
    "thresholds.csv": "threshold,box_f1\n",
}

logger = logging.getLogger(__name__)


def run(params: Params) -> None:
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
    has_proposals = len(layout.whole_images(params)) == len(layout.checked_images(params))
    evaluate(
        layout.LABELS,
        predictions=layout.produced(layout.OBJECTS),
        proposals=layout.PROPOSALS if params.baseline.uses_masks and has_proposals else None,
        benchmark=layout.BENCHMARK,
        classes=classes,
        skip_unlabelled=True,
        images=layout.DATA / "images",
        params=params,
        out=out,
        overwrite=True,  # the folder is DVC's
    )
    logger.info("Scores are in %s", out)


def _classes_with_objects() -> set[str]:
    labels = read_json(layout.produced(layout.LABELS))
    used = {one["category_id"] for one in labels["annotations"] if not one.get("iscrowd")}
    return {category["name"] for category in labels["categories"] if category["id"] in used}


def _classes_asked(asked: Instruction, benchmark: Benchmark, params: Params) -> list[str]:
    scope = whole_scope(benchmark, asked)
    if asked.setting == "open-subclass":
        return scope.kinds_of(asked.text)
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
