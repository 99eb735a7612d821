"""Thin, branching objects, such as turbines and cranes, put together from their parts.

SAM2 outlines such a thing limb by limb, or together with its shadow, which is as thin as it is.
"""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.core.instances import Instances
from skytally.core.picture import Picture, Window
from skytally.imagery.hulls import length
from skytally.imagery.silhouettes import Silhouette
from skytally.recognition.candidates import Candidates
from skytally.recognition.footprints import Floats

_THIN = 0.14
"""A mask's area over the square of its length. A boat's is about 0.25."""
_BRANCHING = 0.55
"""The share of its convex hull that it fills, at most. Barges in a row fill more."""
_LIMB = 1.5
_MANY = 0.4
"""The share of a label's objects in the view that must be thin."""
_PART, _OTHER = 0.0, -1.5
"""The words' log-odds over which a mask is a part, and under which it is something else."""
_SURELY_WITHIN, _PERHAPS_WITHIN, _SOUND = 1.5, 4.0, 0.3
"""How far a part's log-odds may lie under the best's, and the least quality of another thing."""
_LIT, _LIT_SHARE = 1.25, 0.15
"""A lit pixel's brightness over the ground's, and the share of an object that must be lit."""
_GAP = 3
"""In pixels. Parts this near are joined."""


def with_thin_parts_joined(
    objects: Instances, view: Candidates, words: dict[str, Floats], picture: Picture
) -> Instances:
    """Replace each thin object, and the others that touch it, with their lit parts' union.

    `objects` has the likeliest first, and `words` the log-odds of the view's masks by label.
    """
    shapes = [Silhouette.of(objects, index) for index in range(len(objects))]
    masks, is_left = list(objects.masks), np.ones(len(objects), bool)
    is_thin, labels = np.array([*map(_is_thin, shapes)], bool), np.array(objects.labels)
    for index in np.flatnonzero(is_thin).tolist():
        label = objects.labels[index]
        # Among solid objects, a thin mask is a mistake, and no reason to join its neighbours.
        if not is_left[index] or is_thin[labels == label].mean() < _MANY:
            continue
        whole = _assembled(shapes[index], view, words[label], picture)
        if whole is None or not _is_branching(whole):
            continue
        # A straight thing, such as a barge, is replaced only by a whole that it is a limb of.
        is_limb = whole.hull().area > _LIMB * shapes[index].hull().area
        if not (is_limb or _is_branching(shapes[index])):
            continue
        for other in np.flatnonzero(is_left).tolist():
            is_near = all(_grown(shapes[other].box, _GAP).within(_grown(whole.box, _GAP))[2:])
            if other != index and objects.labels[other] == label and is_near:
                is_left[other] = not (is_thin[other] or _is_within(shapes[other], whole))
        masks[index] = whole.as_mask(picture.size_wh)
    joined = replace(Instances.from_masks(masks, objects.scores.tolist()), labels=objects.labels)
    return joined.select(np.flatnonzero(is_left))


def _is_branching(shape: Silhouette) -> bool:
    return shape.area < _BRANCHING * shape.hull().area


def _is_thin(shape: Silhouette) -> bool:
    return shape.area < _THIN * length(shape.hull()) ** 2


def _is_within(shape: Silhouette, whole: Silhouette) -> bool:
    return 2 * shape.shared_with(whole) > min(shape.area, whole.area)


def _assembled(
    seed: Silhouette, view: Candidates, words: Floats, picture: Picture
) -> Silhouette | None:
    reach = max(seed.box[2:])
    window = _grown(seed.box, reach).within(Window(0, 0, *picture.size_wh))
    boxes = view.masks.boxes_xywh
    near = (boxes[:, :2] < window.xyxy[2:]) & (boxes[:, :2] + boxes[:, 2:] > window.xyxy[:2])
    slender = view.masks.areas < 2 * _THIN * view.footprints.lengths**2

    def union(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        pixels = np.zeros((window.height, window.width), bool)
        for index in np.flatnonzero(chosen & near.all(axis=1) & slender).tolist():
            pixels |= Silhouette.of(view.masks, index).dense(window)
        return pixels

    own = seed.dense(window)
    touching = [
        i
        for i in np.flatnonzero(near.all(axis=1)).tolist()
        if seed.shared_with(Silhouette.of(view.masks, i))
    ]
    best = words[touching].max()
    parts = union(words > best - _SURELY_WITHIN)
    others = union((words < _OTHER) & (view.quality > _SOUND))
    parts |= union(words > max(_PART, best - _PERHAPS_WITHIN)) & ~others
    grey = picture.pixels[window.slices].mean(axis=2)
    grey /= max(1, np.median(grey))
    if np.count_nonzero(parts & (grey > _LIT)) < _LIT_SHARE * np.count_nonzero(parts):
        return None  # a dark thing can't be told from its shadow
    groups, _ = scipy.ndimage.label(scipy.ndimage.binary_dilation(parts | own, iterations=_GAP))
    parts &= np.isin(groups, groups[own]) & (grey > _LIT)
    pieces, count = scipy.ndimage.label(scipy.ndimage.binary_dilation(parts, iterations=_GAP))
    if not count:
        return None
    parts &= pieces == np.bincount(pieces[parts]).argmax()
    return Silhouette.of_array(parts).shifted(window.left, window.top)


def _grown(box: Window, by: int) -> Window:
    return Window(box.left - by, box.top - by, box.width + 2 * by, box.height + 2 * by)
