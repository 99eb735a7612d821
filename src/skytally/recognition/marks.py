"""A person's marks, laid over the model's objects. What a person marked always stands."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray

from skytally.core.instances import Instances, Rle
from skytally.core.labels import label_key
from skytally.core.picture import Window
from skytally.core.results import ImageResult, Mark, Result, Uncut
from skytally.imagery.scenes import Scene, whole_shape
from skytally.imagery.silhouettes import Silhouette
from skytally.recognition.vote import NESTED, SAME


def mark_of(image: str, shape: Silhouette, label: str | None, was: str | None = None) -> Mark:
    box = shape.box
    return Mark(image, box, shape.cut_to(box).as_mask(box[2:]), label, was)


def shape_of(mark: Mark) -> Silhouette:
    if mark.mask is None:
        return Silhouette.of_box(mark.box)
    return Silhouette.of_mask(mark.mask).shifted(mark.box.left, mark.box.top)


def as_mark(image: ImageResult, index: int) -> Mark:
    """One of an image's objects, as it is."""
    assert image.objects is not None
    label, score = image.objects.labels[index], float(image.objects.scores[index])
    mark = mark_of(image.name, whole_shape(image, index), label, label)
    return replace(mark, mask=mark.mask if image.objects.masks else None, score=score)


def rebuilt(
    image: ImageResult, kept: Iterable[int], added: Sequence[Mark] = (), are_marked: bool = False
) -> ImageResult:
    """The image with some of its objects, and then with these."""
    assert image.objects is not None
    assert image.size_wh is not None
    rows, extent = list(kept), Window(0, 0, *image.size_wh)
    uncut = {new: image.uncut[old] for new, old in enumerate(rows) if old in image.uncut}
    marked = {new for new, old in enumerate(rows) if old in image.marked}
    has_masks = bool(image.objects.masks or (not rows and all(mark.mask for mark in added)))
    shapes = [_in_image(mark, image.size_wh) for mark in added]
    for index, mark in enumerate(added, len(rows)):
        if mark.box.within(extent) != mark.box:
            uncut[index] = Uncut(mark.box, mark.mask)
        if are_marked:
            marked.add(index)
    extra = Instances(
        np.array([box for box, _ in shapes], float).reshape(-1, 4),
        tuple(mask for _, mask in shapes) if has_masks else (),
        tuple(mark.label or "" for mark in added),
        np.array([mark.score for mark in added], float),
    )
    objects = Instances.joined([image.objects.select(rows), extra])
    return replace(image, objects=objects, uncut=uncut, marked=frozenset(marked))


def without_marks(result: Result) -> Result:
    """What the model found."""
    overruled = _by_image(result.overruled)
    images = tuple(
        rebuilt(image, sorted({*range(len(image.objects))} - image.marked), overruled[image.name])
        if image.objects is not None and (image.marked or overruled[image.name])
        else image
        for image in result.images
    )
    return replace(result, images=images, marks=(), overruled=())


class Marking:
    """Lays marks over one result of the model. What a mark overlaps is worked out only once."""

    def __init__(self, result: Result, scenes: Sequence[Scene]) -> None:
        self.unmarked = result
        self._images = {image.name: image for image in result.images}
        self._grounds = {
            sheet.name: ground
            for scene in scenes
            for ground in [_Ground(scene, [self._images[sheet.name] for sheet in scene.sheets])]
            for sheet in scene.sheets
        }

    def applied(self, marks: Iterable[Mark]) -> Result:
        standing = self.standing(marks)
        hits = {
            place: other
            for mark in standing
            for place, other in self._grounds[mark.image].overruled_by(mark).items()
        }
        gone, added = defaultdict(list), _by_image(mark for mark in standing if mark.label)
        for name, index in hits:
            gone[name].append(index)
        images = tuple(
            rebuilt(
                image,
                np.delete(np.arange(len(image.objects)), gone[name]).tolist(),
                added[name],
                are_marked=True,
            )
            if image.objects is not None and (gone[name] or added[name])
            else image
            for name, image in self._images.items()
        )
        overruled = tuple(hits[place] for place in sorted(hits))
        return replace(self.unmarked, images=images, marks=tuple(standing), overruled=overruled)

    def standing(self, marks: Iterable[Mark]) -> list[Mark]:
        """Of two marks on one shape the later stands, and so it does of two on one object."""
        latest: dict[tuple[str, Window], Mark] = {}
        for mark in marks:
            if mark.image in self._images and self._images[mark.image].objects is not None:
                latest.pop((mark.image, mark.box), None)
                latest[mark.image, mark.box] = mark
        listed, repeated = list(latest.values()), set[int]()
        placed = [self._grounds[mark.image].placed(mark) for mark in listed]
        boxes = [shapely.box(*shape.box.xyxy) for shape in placed]
        for first, second in shapely.STRtree(boxes).query(np.array(boxes, object)).T.tolist():
            earlier, later = listed[first], listed[second]
            ground = self._grounds[later.image]
            # Two of the model's objects may overlap, and a mark on one says nothing of the other.
            is_rival = first < second and earlier.label and not ground.is_an_object(later)
            if is_rival and self._grounds[earlier.image] is ground:
                repeated.update([first] * (_overlap(placed[first], placed[second])[0] > SAME))
        return [mark for index, mark in enumerate(listed) if index not in repeated]

    def undecided(self, masks: Sequence[Mark], result: Result) -> list[Mark]:
        """Those of the masks that no mark of the result overrules, and that it doesn't count."""
        marks = result.marks
        placed = [[self._grounds[m.image].placed(m) for m in group] for group in (masks, marks)]
        first, second = ([shapely.box(*shape.box.xyxy) for shape in group] for group in placed)
        decided = {
            mask
            for mask, mark in shapely.STRtree(second).query(np.array(first, object)).T.tolist()
            if self._grounds[masks[mask].image] is self._grounds[marks[mark].image]
            and _overrules(marks[mark], placed[1][mark], masks[mask].label or "", placed[0][mask])
        }
        # Where tiles overlap, another may have counted what this one nearly did.
        return [
            mask
            for index, mask in enumerate(masks)
            if index not in decided and not self._grounds[mask.image].overruled_by(mask)
        ]


class _Ground:
    """A scene's objects in its own pixels, where those of different sheets can be compared."""

    def __init__(self, scene: Scene, images: Sequence[ImageResult]) -> None:
        self._scene, self._images = scene, [image for image in images if image.objects]
        self._hits: dict[Mark, dict[tuple[str, int], Mark]] = {}
        self._shapes: dict[Mark, Silhouette] = {}

    def placed(self, mark: Mark) -> Silhouette:
        if mark not in self._shapes:
            self._shapes[mark] = self._scene.to_grid(mark.image, shape_of(mark))
        return self._shapes[mark]

    def overruled_by(self, mark: Mark) -> dict[tuple[str, int], Mark]:
        """The model's objects, by image and index."""
        if mark not in self._hits:
            shape, hits = self.placed(mark), {}
            near, far = np.reshape(shape.box.xyxy, (2, 2))
            for image, boxes in zip(self._images, self._boxes, strict=True):
                meets = (boxes[:, :2] < far) & (boxes[:, :2] + boxes[:, 2:] > near)
                for index in np.flatnonzero(meets.all(axis=1)).tolist():
                    other = as_mark(image, index)
                    if _overrules(mark, shape, other.label or "", self.placed(other)):
                        hits[image.name, index] = other
            own = {place: other for place, other in hits.items() if _is_on(mark, other)}
            self._hits[mark] = own or hits
        return self._hits[mark]

    def is_an_object(self, mark: Mark) -> bool:
        return any(_is_on(mark, other) for other in self.overruled_by(mark).values())

    @cached_property
    def _boxes(self) -> list[NDArray[np.float64]]:
        return [
            self._scene.boxes_to_grid(image.name, (image.objects or Instances.empty()).boxes_xywh)
            for image in self._images
        ]


def _is_on(mark: Mark, other: Mark) -> bool:
    return (mark.image, mark.box) == (other.image, other.box)


@lru_cache(maxsize=8192)
def _in_image(mark: Mark, size_wh: tuple[int, int]) -> tuple[Window, Rle]:
    """A review lays all of its marks anew after each action."""
    shape = shape_of(mark).cut_to(Window(0, 0, *size_wh))
    return shape.box, shape.as_mask(size_wh)


def _overrules(mark: Mark, shape: Silhouette, label: str, other: Silhouette) -> bool:
    """A marked object also takes the place of its own parts, and of a group that holds it."""
    if mark.mask is None:  # so it says nothing of the shape in its box
        other = Silhouette.of_box(other.box)
    iou, share = _overlap(shape, other)
    is_nested = share > NESTED and label_key(label) == label_key(mark.label or "")
    return iou > SAME or (is_nested and mark.label is not None)


def _overlap(first: Silhouette, second: Silhouette) -> tuple[float, float]:
    """The IoU, and the share of the smaller."""
    shared = first.shared_with(second)
    return shared / (first.area + second.area - shared), shared / min(first.area, second.area)


def _by_image(marks: Iterable[Mark]) -> defaultdict[str, list[Mark]]:
    grouped = defaultdict(list)
    for mark in marks:
        grouped[mark.image].append(mark)
    return grouped
