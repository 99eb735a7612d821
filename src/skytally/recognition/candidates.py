"""A view's masks, with all that was measured on them. Matching needs no pixels beyond these."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skytally.cache import Kind
from skytally.cache.arrays import from_npz, masks_as_arrays, masks_from_arrays, to_npz
from skytally.core.instances import Instances
from skytally.recognition.footprints import Floats, Footprints

_STABLE_WIDTH = 14
"""In the encoders' pixels."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Arrays have a row for each mask."""

    masks: Instances
    """Scored by their predicted IoU."""
    size_wh: tuple[int, int]
    shape: tuple[int, int]
    """The view's rows and columns of cells."""
    stabilities: Floats
    looks: NDArray[np.float16]
    """The embedding by which masks are compared: pooled features, and then the log length."""
    log_lengths: Floats
    """In the encoders' pixels of the finest pass, and so alike in all of a scene's views."""
    brightness: Floats
    log_contrasts: Floats
    """Of the brightness, against that around the mask."""
    heat: Floats
    """As (masks, labels)."""
    heat_around: Floats
    asked: NDArray[np.bool_]
    """Whether the image-text model is to embed the mask."""

    @classmethod
    def none(cls) -> Self:
        rows: dict[str, Any] = dict.fromkeys(_ARRAYS, np.empty(0, bool))
        return cls(Instances.empty(), (1, 1), (1, 1), **rows)

    @cached_property
    def footprints(self) -> Footprints:
        return Footprints(self.masks, self.size_wh, self.shape)

    @cached_property
    def quality(self) -> Floats:
        """A thin mask is all edge, and so unstable however right it is."""
        widths = self.footprints.input_areas / np.exp(self.log_lengths)
        stabilities: Floats = self.stabilities ** (widths / _STABLE_WIDTH).clip(max=1)
        return self.masks.scores * stabilities

    def select(self, indices: NDArray[np.intp]) -> Self:
        if len(indices) == len(self.masks):
            return self
        rows = {name: getattr(self, name)[indices] for name in _ARRAYS}
        return replace(self, masks=self.masks.select(indices), **rows)


_ARRAYS = [field.name for field in fields(Candidates)[3:]]


def _encode(candidates: Candidates) -> bytes:
    arrays = {name: getattr(candidates, name) for name in ("size_wh", "shape", *_ARRAYS)}
    return to_npz(masks_as_arrays(candidates.masks) | arrays)


def _decode(data: bytes) -> Candidates:
    arrays = from_npz(data)
    try:
        size_wh, shape = (tuple(arrays.pop(name).tolist()) for name in ("size_wh", "shape"))
        return Candidates(masks_from_arrays(arrays), size_wh, shape, **arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(str(error)) from error


CANDIDATES = Kind("sweeps", ".npz", _encode, _decode)
