"""The functions behind `skytally evaluate` and `skytally compare`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from skytally.core.errors import InputError
from skytally.core.files import runs_folder
from skytally.core.storage import refuse_urls
from skytally.core.usage import total_tokens
from skytally.core.writing import Output
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.labelled import LabelOptions
from skytally.datasets.predictions import Predictions, read_predictions
from skytally.datasets.truth import held_out_split, read_truth
from skytally.evaluation import inputs
from skytally.evaluation.comparison import RECORD_FILE, Record, compare_records, read_record
from skytally.evaluation.mapping import GivenMapping, TextSimilarity, given_links, link_labels
from skytally.evaluation.pairing import pair_images
from skytally.evaluation.report import write_evaluation
from skytally.evaluation.result import Comparison, Evaluation
from skytally.evaluation.scope import choose_scope
from skytally.evaluation.scores import score_images
from skytally.integrations.tracking import fetch_artifact
from skytally.models.backends import Backends
from skytally.outputs.source_list import listed_places
from skytally.params import Params
from skytally.recognition.instruction import Instruction

StrPath = str | os.PathLike[str]

_FILES = (
    *("metrics.json", "per_class.csv", "errors.csv", "thresholds.csv", "mapping.yaml"),
    *("plots/per_class.png", "plots/errors.png", "plots/thresholds.png"),
    *("gallery.html", "gallery/*.overlay.jpg"),
)


def evaluate(
    truth: StrPath,
    *,
    predictions: StrPath | None = None,
    counts: StrPath | Mapping[str, Mapping[str, int]] | None = None,
    proposals: StrPath | None = None,
    benchmark: StrPath | None = None,
    setting: str | None = None,
    subclass: str | None = None,
    classes: str | Sequence[str] | None = None,
    skip_unlabelled: bool = False,
    images: StrPath | None = None,
    mapping: GivenMapping | None = None,
    params: Params | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    split: str | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    iscrowd: str | None = None,
    first_category: int | None = None,
) -> Evaluation:
    """Score predictions, counts, proposals or several of them with EarthInstruct's metrics.

    Args:
        truth: A COCO file, a data set's folder, YOLO's `data.yaml`, or a vector layer.
        predictions: An `objects.json`, or a COCO results list.
        counts: A folder of `<image stem>.json`, a COCO file, or a mapping from image names to
            counts. They take the place of the predictions' own counts.
        proposals: A proposals file.
        benchmark: A built-in benchmark's name, or a YAML file. By default, the built-in one that
            has the truth's classes, if there is one.
        setting: `open-vocabulary`, `open-ended` or `open-subclass`. By default, what an
            `objects.json` states, and otherwise the first.
        subclass: The parent class of open-subclass, whose classes are the only ones scored.
        classes: Score only these, and ignore predictions of any other label.
        skip_unlabelled: Leave out predicted images that the truth lacks, in place of an error.
        images: The folder of images, for the gallery and for placing a vector layer.
        mapping: Each label's class or `None`, as a mapping or a YAML file.
        params: From `load_params`. Its `embed` section names the model for text similarity.
        out: A folder for the tables, plots and gallery, which `compare` also reads.
        overwrite: Also replace files there that are not the unchanged output of an earlier run.
        split: Score only this part of a data set's folder, or `all`. By default, the validation
            or test images if only they were predicted, and otherwise all.
        layer: The truth's layer, in a file that has several.
        class_field: The layer's field that holds the class. By default, one such as `label`.
        iscrowd: What a COCO file marks with it: `objects` or `crowds`. By default, inferred.
        first_category: A results list numbers the truth's classes in order, from this number.

    The objects of an image that failed, or that has no result, count as missed.
    """
    refuse_urls(truth, predictions, counts, proposals, images, mapping, out)
    if predictions is None and counts is None and proposals is None:
        raise InputError("nothing to score; give --predictions, --counts or --proposals")
    params = params or Params()
    options = LabelOptions(
        crowds=CrowdRule(iscrowd, "--iscrowd "),
        classes=() if classes is None else Instruction.of(classes=classes).categories,
        layer=layer,
        class_field=class_field,
    )
    given_truth = read_truth(
        Path(truth),
        options,
        split=split,
        images=None if images is None else Path(images),
        predictions=None if predictions is None else Path(predictions),
        places=lambda: listed_places(Path(predictions).parent) if predictions else {},
        scene=params.scene,
    )
    labelled = given_truth.labelled
    inputs.check_truth(labelled, str(truth))
    predicted, objects = Predictions(images=()), None
    if predictions is not None:
        predicted = read_predictions(
            Path(predictions),
            labelled,
            skip_unlabelled=skip_unlabelled,
            first_category=first_category,
            crowds=options.crowds,
        )
        if given_truth.has_splits:
            labelled = held_out_split(labelled, predicted.named)
            kept = {image.name for image in labelled.images}
            predicted = replace(
                predicted, images=tuple(i for i in predicted.images if i.name in kept)
            )
        inputs.warn_of_merged_sheets(predicted, labelled, str(predictions))
        objects = inputs.predicted_objects(predicted, Path(predictions))
    run = inputs.Inputs(
        objects=objects,
        counts=None if counts is None else inputs.read_counts(counts, labelled),
        proposals=None if proposals is None else inputs.read_proposals(Path(proposals), labelled),
        expected=inputs.expected_counts(predicted),
    )
    scope = choose_scope(
        list(dict.fromkeys(labelled.classes.values())),
        predicted.instruction,
        benchmark=benchmark,
        setting=setting,
        subclass=subclass,
        classes=classes,
    )
    at_best_threshold = params.evaluate.sweep
    if at_best_threshold is None:
        at_best_threshold = predicted.needs_sweep
    if labelled.has_points:
        run = inputs.as_counts(run, str(truth), at_best_threshold)
    inputs.check_scope(scope, labelled, str(truth))
    inputs.check_inputs(run, labelled, at_best_threshold)
    given = given_links(params.evaluate.mapping, "evaluate.mapping", scope)
    if mapping is not None:
        given |= given_links(mapping, "mapping", scope)
    read_paths = (truth, predictions, counts, proposals, benchmark)
    output = None
    if out is not None:
        output = Output(Path(out, RECORD_FILE), "evaluate", _FILES, overwrite, read_paths)
        output.check()

    totals = run.label_totals()
    nearest = TextSimilarity(params, lambda: Backends(params).embedder).nearest
    links = link_labels(totals, scope, given, nearest)
    if scope.strict:
        inputs.check_links(links, run)
    inputs.check_coverage(run, [image.name for image in labelled.images], skip_unlabelled)
    if predicted.instruction and (asked := predicted.instruction.categories):
        inputs.warn_of_unasked_classes(
            link_labels(asked, scope, given, nearest).values(), scope, labelled
        )

    names = {label: link.name for label, link in links.items()}
    paired = pair_images(labelled, run, scope.scored, names)
    scores = score_images(paired, scope.groups, params.evaluate, at_best_threshold)
    evaluation = Evaluation(
        metrics=scores.means["all"],
        per_class=scores.per_class,
        groups={group: means for group, means in scores.means.items() if group != "all"},
        intervals=scores.intervals,
        errors=scores.errors,
        threshold=scores.threshold,
        coverage={name: part.coverage(len(paired)) for name, part in run.inputs.items()},
        tokens=total_tokens(predicted.images),
        mapping=names,
        left_out={label: totals[label] for label in names if names[label] not in scope.scored},
        setting=scope.setting,
        benchmark=scope.benchmark.name if scope.benchmark else None,
    )
    if output:
        folder = (
            Path(images) if images is not None and os.path.isdir(images) else given_truth.images
        )
        with output.staged() as staging:
            write_evaluation(evaluation, scores, links, params.evaluate, folder, staging)
    return evaluation


def compare(a: StrPath, b: StrPath) -> Comparison:
    """Return how run `b` differs from run `a`, by a paired bootstrap over the images.

    Each is an `out` folder of `evaluate`, or else the name of a run in MLflow. Both must have been
    scored against the same truth.
    """
    return compare_records(_record_of(a), _record_of(b), f"{a} and {b}")


def _record_of(run: StrPath) -> Record:
    if os.path.exists(run):
        return read_record(Path(run))
    with TemporaryDirectory() as folder:
        if file := fetch_artifact(runs_folder(), os.fspath(run), RECORD_FILE, Path(folder)):
            return read_record(file)
    raise InputError(
        f"{run}: is no folder, and no run in MLflow; name an --out folder of `evaluate`, "
        "or a run as `skytally ui` or `dvc exp show` lists it"
    )
