"""Encoding a picture once, however many questions are asked about it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from skytally.imagery.picture import Picture

ARCHITECTURES = {"gemma3", "idefics3", "internvl", "llava", "ovis2", "qwen2_5_vl"}
"""Those whose features are known to line up, picture by picture, in `pooler_output`."""
_KEPT = 64
_UNUSED = {"last_hidden_state", "hidden_states"}


class PictureFeatures:
    def __init__(self, model: Any) -> None:
        self._encode = model.base_model.get_image_features
        self._known: dict[str, Any] = {}

    def joined(self, pictures: Sequence[Picture], inputs_of: Callable[[Picture], Any]) -> Any:
        """What the model's own encoder would give for the whole batch."""
        each = [self._features(picture, inputs_of) for picture in pictures]
        pooled = [features.pooler_output for features in each]
        as_tensors = isinstance(pooled[0], torch.Tensor)
        whole = torch.cat(pooled) if as_tensors else [part for one in pooled for part in one]
        return type(each[0])(**{**each[0], "pooler_output": whole})

    def _features(self, picture: Picture, inputs_of: Callable[[Picture], Any]) -> Any:
        if picture.digest not in self._known:
            if len(self._known) == _KEPT:
                del self._known[next(iter(self._known))]
            taken = inspect.signature(self._encode).parameters
            inputs = {key: value for key, value in inputs_of(picture).items() if key in taken}
            output = self._encode(**inputs, return_dict=True)
            used = {key: value for key, value in output.items() if key not in _UNUSED}
            self._known[picture.digest] = type(output)(**used)
        return self._known[picture.digest]
