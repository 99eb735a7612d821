"""The `vlm-boxes` baseline: a vision-language model writes the boxes itself."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.picture import Picture
from skytally.models.chat.cached import cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply, unshrunk_size
from skytally.params import Params
from skytally.recognition.baselines.chat_prompts import boxes_prompt, boxes_schema
from skytally.recognition.baselines.objects import OneSpelling
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import sampling_of
from skytally.recognition.replies import Pairs, only_answer, read_label, why_unusable
from skytally.recognition.values import ViewValues

# Qwen2.5-VL rounds each side to this, and then measures in the pixels of its own copy.
_SIDE_STEP = 28


class VlmBoxes:
    def __init__(
        self, params: Params, instruction: Instruction, model: ChatModel, cache: ItemCache
    ) -> None:
        self._params, self._instruction = params, instruction
        self._model, self._cache = model, cache
        self._spell = OneSpelling()

    def __call__(self, values: ViewValues) -> Instances:
        params, instruction = self._params, self._instruction
        in_pixels = params.baseline.coordinates == "pixels"
        sent = _as_sent(values.picture) if in_pixels else values.picture
        extent = sent.size_wh if in_pixels else (1000, 1000)
        request = ChatRequest(
            boxes_prompt(instruction, params, extent),
            sent,
            boxes_schema(instruction, extent),
            sampling_of(params.count),
        )
        reply = cached_reply(self._model, request, self._cache)
        values.replies.append(reply)
        try:
            boxes = read_boxes(reply, instruction.categories, extent, params.count.max_count)
        except ValueError as error:
            cause = why_unusable(reply, error, params.count.seed, "check baseline.coordinates")
            raise ImageError(f"the model's {cause}") from error

        shares = np.array([box.shares_xyxy for box in boxes], float).reshape(-1, 2, 2)
        near, far = (shares * values.picture.size_wh).round(2).transpose(1, 0, 2)
        labels = self._spell(box.label for box in boxes)
        boxes_xywh = np.hstack([near, (far - near).round(2)])
        return Instances(boxes_xywh, (), labels, np.ones(len(boxes)))


def _as_sent(picture: Picture) -> Picture:
    """At a size that no back end changes, so that the model's pixels are known."""
    width, height = (max(2, side // _SIDE_STEP) for side in unshrunk_size(picture.size_wh))
    return picture.resized((width * _SIDE_STEP, height * _SIDE_STEP))


_MAX_JSON_LENGTH = 100_000
_MAX_REPEATS = 2
_OVERSHOOT = 0.01


class WrittenBox(NamedTuple):
    label: str
    shares_xyxy: tuple[float, ...]
    """From 0 to 1 across and down the image."""


def read_boxes(
    reply: Reply, categories: Sequence[str], extent_wh: tuple[int, int], max_count: int
) -> list[WrittenBox]:
    """`extent_wh` is the bottom right corner in the model's coordinates.

    Raises `ValueError`, with the cause, unless the reply has one clear meaning.
    """

    def read(answer: Any) -> list[WrittenBox]:
        return [
            WrittenBox(read_label(label, categories), _shares(corners, extent_wh))
            for label, corners in map(_entry, _entries(answer))
        ]

    boxes = Counter(only_answer(reply, read, bare_lists=True, max_length=_MAX_JSON_LENGTH))
    if max(boxes.values(), default=0) > _MAX_REPEATS:
        raise ValueError("it repeats one box over and over")
    if len(boxes) > max_count:
        raise ValueError(f"it has more boxes than count.max_count, {max_count}")
    return list(boxes)


def _entries(answer: Any) -> list[Any]:
    if isinstance(answer, Pairs) and [key for key, _ in answer] == ["objects"]:
        answer = answer[0][1]
    if type(answer) is not list:
        raise ValueError("it has no list of objects")
    return answer


def _entry(item: object) -> tuple[object, object]:
    # No other key is read: some models' `bbox` has a width, and their `box_2d` starts with y.
    fields = dict(item) if isinstance(item, Pairs) and len(dict(item)) == len(item) else {}
    if not {"label", "bbox_2d"} <= set(fields):
        raise ValueError("an entry is not one `label` and one `bbox_2d`")
    return fields["label"], fields["bbox_2d"]


def _shares(corners: object, extent_wh: tuple[int, int]) -> tuple[float, ...]:
    shown = f"the box {corners!r:.60}"
    if not isinstance(corners, list) or [type(n) in (int, float) for n in corners] != [True] * 4:
        raise ValueError(f"{shown} is not four numbers")
    pairs = list(zip(corners, extent_wh * 2, strict=True))
    if not all(-_OVERSHOOT * side <= n <= (1 + _OVERSHOOT) * side for n, side in pairs):
        raise ValueError(f"{shown} lies outside {extent_wh[0]} by {extent_wh[1]}")
    left, top, right, bottom = shares = tuple(min(max(n / side, 0), 1) for n, side in pairs)
    if left >= right or top >= bottom:
        raise ValueError(f"{shown} is empty or inverted")
    if max(corners) <= 1:
        raise ValueError(f"{shown} is in fractions of the image")
    return shares
