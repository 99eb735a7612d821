"""The `vlm-boxes` baseline: a vision-language model writes the boxes itself."""

import numpy as np
from PIL import Image

from skytally.cache import ItemCache
from skytally.errors import ImageError
from skytally.evaluation.baselines.box_replies import read_boxes
from skytally.evaluation.baselines.chat_prompts import boxes_prompt, boxes_schema
from skytally.evaluation.baselines.objects import OneSpelling
from skytally.imagery.picture import Picture
from skytally.instances import Instances
from skytally.models.cached_chat import cached_reply
from skytally.models.protocols import MAX_CHAT_SIDE, ChatModel, ChatRequest
from skytally.params import Params
from skytally.recognition.finding import Scene
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import sampling_of
from skytally.recognition.replies import why_unusable

# Qwen2.5-VL rounds each side to this, and then measures in the pixels of its own copy.
_SIDE_STEP = 28


class VlmBoxes:
    def __init__(
        self, params: Params, instruction: Instruction, model: ChatModel, cache: ItemCache
    ) -> None:
        self._params, self._instruction = params, instruction
        self._model, self._cache = model, cache
        self._spell = OneSpelling()

    def __call__(self, scene: Scene) -> Instances:
        params, instruction = self._params, self._instruction
        in_pixels = params.baseline.coordinates == "pixels"
        sent = _as_sent(scene.picture) if in_pixels else scene.picture
        extent = sent.size_wh if in_pixels else (1000, 1000)
        request = ChatRequest(
            boxes_prompt(instruction, params, extent),
            sent,
            boxes_schema(instruction, extent),
            sampling_of(params.count),
        )
        reply = cached_reply(self._model, request, self._cache)
        scene.replies.append(reply)
        try:
            boxes = read_boxes(reply, instruction.categories, extent, params.count.max_count)
        except ValueError as error:
            cause = why_unusable(reply, error, params.count.seed, "check baseline.coordinates")
            raise ImageError(f"the model's {cause}") from error

        shares = np.array([box.shares_xyxy for box in boxes], float).reshape(-1, 2, 2)
        near, far = (shares * scene.picture.size_wh).round(2).transpose(1, 0, 2)
        labels = self._spell(box.label for box in boxes)
        boxes_xywh = np.hstack([near, (far - near).round(2)])
        return Instances(boxes_xywh, (), labels, np.ones(len(boxes)))


def _as_sent(picture: Picture) -> Picture:
    """At a size that no back end changes, so that the model's pixels are known."""
    scale = min(1, MAX_CHAT_SIDE / max(picture.size_wh))
    steps = np.rint(np.multiply(picture.size_wh, scale / _SIDE_STEP))
    width, height = steps.clip(2, MAX_CHAT_SIDE // _SIDE_STEP).astype(int) * _SIDE_STEP
    return Picture(np.asarray(Image.fromarray(picture.pixels).resize((width, height))))
