"""Reading predictions: an `objects.json`, or a COCO results list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from skytally.core.errors import ImageError, InputError
from skytally.core.files import describe_invalid, read_json
from skytally.core.results import ImageResult
from skytally.datasets.coco import Id, Shape, as_instances, is_rotated, parse_coco
from skytally.datasets.crowds import CrowdRule
from skytally.datasets.labelled import LabelledImage, LabelledSet
from skytally.datasets.names import NameIndex, folded
from skytally.params.recognition import BaselineParams


class StatedInstruction(BaseModel):
    """What an `objects.json` says that its run was asked to find."""

    setting: str
    categories: tuple[str, ...] = ()
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """Predicted objects, labelled as in the file. A results list has no instruction or baseline."""

    images: tuple[ImageResult, ...]
    unlabelled: tuple[str, ...] = ()
    """The images that were left out because the truth lacks them."""
    instruction: StatedInstruction | None = None
    baseline: str | None = None
    """The run's `baseline.method`."""
    threshold: float | None = None
    """And its `baseline.threshold`."""
    named: frozenset[str] = frozenset()
    """The truth's images that the file mentions. A results list omits those with no result."""

    @property
    def needs_sweep(self) -> bool:
        # Unvalidated, so that a later version's baseline is simply one with no sweep.
        stated = {"method": self.baseline, "threshold": self.threshold}
        return BaselineParams().model_copy(update=stated).needs_sweep


class _Result(Shape):
    image_id: NotRequired[Id]
    file_name: NotRequired[str | None]
    poly: NotRequired[list[float]]
    """The corners of an oriented box, for which Ultralytics writes no `bbox`."""
    category_id: NotRequired[Id | None]
    label: NotRequired[str | int | None]


class _ImageKey(NamedTuple):
    """How a result names its image. Either part may be empty."""

    id: str
    name: str

    @property
    def is_from_ultralytics(self) -> bool:
        return bool(self.name) and folded(self.id) == _as_id(_stem(self.name))


class _Info(BaseModel):
    format_version: Literal[1] = 1
    instruction: StatedInstruction | None = None
    baseline: str | None = Field(
        default=None, validation_alias=AliasPath("params", "baseline", "method")
    )
    threshold: float | None = Field(
        default=None, validation_alias=AliasPath("params", "baseline", "threshold")
    )


class _Image(BaseModel):
    file_name: str
    scene: str | None = None
    error: str = "failed"
    expected_counts: dict[str, Annotated[int, Field(ge=0, le=10**18)]] | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None


class _ObjectsJson(BaseModel):
    info: _Info | None = None
    images: list[_Image]
    failures: list[_Image] = []


_RESULTS = TypeAdapter(list[_Result])


def read_predictions(
    path: Path,
    truth: LabelledSet | None = None,
    *,
    skip_unlabelled: bool = False,
    first_category: int | None = None,
    crowds: CrowdRule | None = None,
) -> Predictions:
    """Read predictions. With `truth`, images come in its order and under its names.

    A results list needs `truth`, whose ids it uses, and covers every image, if only with no object.
    With `first_category`, its category ids number the truth's classes from there. An entry has a
    `bbox`, a `segmentation` or Ultralytics' oriented `poly`, and a missing `score` is 1.
    """
    content = read_json(path)
    try:
        if not isinstance(content, list):
            run = _read_objects_json(content, path, crowds)
            return run if truth is None else _join_to_truth(run, truth, path, skip_unlabelled)
        if truth is None:
            raise InputError(f"{path}: a results list has only ids; give the labels that it is for")
        results = _RESULTS.validate_python(content)
        return _read_results_list(results, truth, path, skip_unlabelled, first_category)
    except ValidationError as error:
        raise InputError(
            f"{path}: not valid predictions ({describe_invalid(error)}); correct the file"
        ) from error


def read_scene_names(path: Path, images: Sequence[str]) -> dict[str, str]:
    """Return the scene of each of `images` that the run searched as one of several sheets."""
    try:
        run = _ObjectsJson.model_validate(read_json(path))
    except ValidationError:  # a results list, or a fault that `read_predictions` reports
        return {}
    entries, scenes = [*run.images, *run.failures], {}
    index = NameIndex((entry.file_name for entry in entries), images, str(path))
    for image in images:
        with suppress(ImageError):
            if scene := entries[index.position(image)].scene:
                scenes[image] = scene
    return scenes


def _read_objects_json(content: Any, path: Path, crowds: CrowdRule | None) -> Predictions:
    found = parse_coco(content, path, scored=True, crowds=crowds)
    run = _ObjectsJson.model_validate(content)
    done = [
        replace(_image_result(stated), size_wh=image.size_wh, objects=image.objects)
        for stated, image in zip(run.images, found.images, strict=True)
    ]
    failed = [replace(_image_result(stated), error=stated.error) for stated in run.failures]
    info = run.info or _Info()
    return Predictions(
        images=(*done, *failed),
        instruction=info.instruction,
        baseline=info.baseline,
        threshold=info.threshold,
    )


def _image_result(image: _Image) -> ImageResult:
    return ImageResult(
        name=image.file_name,
        scene=image.scene,
        expected=image.expected_counts,
        input_tokens=image.input_tokens,
        output_tokens=image.output_tokens,
    )


def _join_to_truth(run: Predictions, truth: LabelledSet, path: Path, skip: bool) -> Predictions:
    names = [image.name for image in run.images]
    pairs = _match_names(names, truth, path)
    images = []
    for position, labelled in pairs.items():
        image = run.images[position]
        if image.size_wh and image.size_wh != labelled.size_wh:
            sizes = ("{}x{}".format(*side.size_wh or ()) for side in (image, labelled))
            raise InputError(
                "{}: {} has the size {} here and {} in the truth; ".format(path, image.name, *sizes)
                + "predict on the images that were labelled"
            )
        images.append(replace(image, name=labelled.name))
    unlabelled = [name for position, name in enumerate(names) if position not in pairs]
    skipped = _allow_unlabelled(unlabelled, path, skip)
    named = frozenset(image.name for image in images)
    return replace(run, images=tuple(images), unlabelled=skipped, named=named)


def _read_results_list(
    results: Sequence[_Result], truth: LabelledSet, path: Path, skip: bool, first: int | None
) -> Predictions:
    rows: defaultdict[_ImageKey, list[int]] = defaultdict(list)
    for row, result in enumerate(results):
        key = _ImageKey(str(result.get("image_id", "")), result.get("file_name") or "")
        if not any(key):
            raise InputError(f"{path}: result {row} has no image_id; correct the file")
        rows[key].append(row)
        if "poly" in result and not result.get("segmentation"):
            result["segmentation"] = result["poly"]

    id_of = _image_ids(list(rows), truth, path)
    unlabelled = _allow_unlabelled(
        [key.name or key.id for key in rows if key not in id_of], path, skip
    )
    unnamed = [result for result in results if not _stated_label(result)]
    used = {str(result["category_id"]) for result in unnamed if result.get("category_id")}
    classes = _classes_by_id(used, truth, first, all(key.is_from_ultralytics for key in rows), path)

    labelled: defaultdict[str, list[tuple[str, Shape]]] = defaultdict(list)
    for key, image_id in id_of.items():
        labelled[image_id] += [
            (_label(results[r], r, classes, path), results[r]) for r in rows[key]
        ]
    named = frozenset(image.name for image in truth.images if image.id in labelled)
    oriented = any(map(is_rotated, results))
    images = tuple(_result_for(image, labelled[image.id], oriented, path) for image in truth.images)
    return Predictions(images=images, unlabelled=unlabelled, named=named)


def _image_ids(keys: Sequence[_ImageKey], truth: LabelledSet, path: Path) -> dict[_ImageKey, str]:
    """Map each key to the truth's image id. A file name wins, as Ultralytics makes up its ids."""
    stems = {image.id: _stem(image.name) for image in truth.images if truth.format == "coco"}
    named = [key for key in keys if key.name]
    # Where id and name agree, the id also tells namesakes apart.
    if all(stems.get(key.id) == _stem(key.name) for key in named):
        by_name = {key: key.id for key in named}
    else:
        names = list(dict.fromkeys(key.name for key in named))
        ids = {
            names[position]: image.id
            for position, image in _match_names(names, truth, path).items()
        }
        by_name = {key: ids[key.name] for key in named if key.name in ids}
    bare = _resolve_bare_ids([key.id for key in keys if not key.name], truth, path)
    return by_name | {_ImageKey(key, ""): image_id for key, image_id in bare.items()}


def _resolve_bare_ids(keys: Sequence[str], truth: LabelledSet, path: Path) -> dict[str, str]:
    """Resolve ids that come with no file name. Some programs write names or stems as ids.

    All are read one way: beside "021", "121" is a stem too.
    """
    ids = {image.id for image in truth.images if truth.format == "coco"}
    if set(keys) <= ids:
        return {key: key for key in keys}
    # Ultralytics writes the stem "0021" as 21.
    owners = defaultdict(list)
    for image in truth.images:
        owners[_as_id(_stem(image.name))].append(image.id)
    by_stem = {key: owners[key][0] for key in keys if len(owners[key]) == 1}
    if len(by_stem) == len(keys):
        return by_stem
    if not ids or _match_names(
        [k for k in keys if k not in ids and not _is_number(k)], truth, path
    ):
        pairs = _match_names(keys, truth, path).items()
        return by_stem | {keys[position]: image.id for position, image in pairs}
    return {key: key for key in keys if key in ids}


def _stem(name: str) -> str:
    return PurePosixPath(folded(name)).stem


def _as_id(stem: str) -> str:
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem


def _is_number(text: str) -> bool:
    return text.isdecimal() and text == _as_id(text)


def _classes_by_id(
    used: set[str], truth: LabelledSet, first: int | None, from_ultralytics: bool, path: Path
) -> Mapping[str, str]:
    """What a results list's category ids mean.

    Ultralytics numbers a model's classes in order, whatever their ids in the truth: from 1 in the
    releases that write `file_name`, and from 0 in older ones.
    """
    classes = truth.classes
    if not used or (first is None and truth.format == "nwpu"):
        return classes
    if truth.format == "yolo":
        numbers = [int(id) for id in classes]
    elif truth.format == "coco":
        numbers = list(range(len(classes)))
    else:
        raise InputError(
            f"{path}: the truth doesn't number its classes, so a category_id names none; "
            "give each result its class's name as `label`"
        )
    from_0, from_1 = (
        {str(number + start): name for number, name in zip(numbers, classes.values(), strict=True)}
        for start in (first or 0, 1)
    )
    if first is not None:
        return from_0
    if truth.format == "coco":
        # Roboflow's category 0 is a parent with no objects, so its ids are already Ultralytics'.
        has_0 = any(classes.get("0") in image.objects.labels for image in truth.images)
        if not (from_ultralytics and has_0 and classes == from_0):
            return classes
    if "0" in used:
        return from_0
    if not used <= from_0.keys() or (from_ultralytics and truth.format == "yolo"):
        return from_1
    example = min(used)
    raise InputError(
        f"{path}: its category_id {example} is {from_0[example]!r} if counted from 0, and "
        f"{from_1.get(example)!r} if from 1, as Ultralytics does; add --first-category 0 or 1"
    )


def _stated_label(result: _Result) -> str:
    return label.strip() if isinstance(label := result.get("label"), str) else ""


def _label(result: _Result, row: int, classes: Mapping[str, str], path: Path) -> str:
    """Return a result's class. A name wins over an id, which may count from another start."""
    if name := _stated_label(result):
        return name
    if (category := result.get("category_id")) is None:
        raise InputError(f"{path}: result {row} has no category_id and no label; add one")
    if category not in classes:
        raise InputError(
            f"{path}: result {row} has the unknown category_id {category:.60}; use the ids of "
            "the truth's categories, name the class in a `label`, or add --first-category"
        )
    return classes[str(category)]


def _result_for(
    image: LabelledImage, labelled: Sequence[tuple[str, Shape]], oriented: bool, path: Path
) -> ImageResult:
    try:
        objects = as_instances(labelled, image.size_wh, oriented)
    except ValueError as error:
        raise InputError(f"{path}: in {image.name}, {error}; correct the file") from error
    return ImageResult(name=image.name, size_wh=image.size_wh, objects=objects)


def _match_names(names: Sequence[str], truth: LabelledSet, path: Path) -> dict[int, LabelledImage]:
    """Return the truth's images, each under the index of the name that stands for it."""
    if not names:
        return {}
    index = NameIndex(names, [image.name for image in truth.images], str(path))
    pairs = {}
    for image in truth.images:
        try:
            if (position := index.find(image.name)) is not None:
                pairs[position] = image
        except ImageError as error:
            raise InputError(f"{image.name}: {error}") from error
    return pairs


def _allow_unlabelled(unlabelled: Sequence[str], path: Path, skip: bool) -> tuple[str, ...]:
    if unlabelled and not skip:
        others = f" and {len(unlabelled) - 1} more" if unlabelled[1:] else ""
        raise InputError(
            f"{path}: the truth lacks the unknown image {unlabelled[0]:.200}{others}; "
            "check that the two files belong together, or add --skip-unlabelled"
        )
    return tuple(unlabelled)
