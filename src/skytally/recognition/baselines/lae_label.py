"""The `lae-label` baseline: a vision-language model names the crop around each mask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import by_key, label_key
from skytally.core.picture import Picture
from skytally.models.chat.cached import ask_each, cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply
from skytally.params import Params
from skytally.recognition.baselines.chat_prompts import crop_prompt, crop_schema
from skytally.recognition.baselines.objects import OneSpelling
from skytally.recognition.embedding import crop_windows
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import sampling_of
from skytally.recognition.replies import Pairs, only_answer, read_label, why_unusable
from skytally.recognition.values import SHARE_OF_PROPOSING, ViewValues

_WORDS_FOR_NULL = by_key(["null", "none", "n/a", "unknown", "unrecognised", "unrecognized"])


class LaeLabel:
    def __init__(
        self, params: Params, instruction: Instruction, model: ChatModel, cache: ItemCache
    ) -> None:
        self._params, self._classes = params, instruction.categories
        self._model, self._cache = model, cache
        prompt, schema = crop_prompt(instruction, params.count), crop_schema(instruction)
        self._request = ChatRequest(prompt, None, schema, sampling_of(params.count))
        self._spell = OneSpelling()

    def __call__(self, values: ViewValues) -> Instances:
        windows = crop_windows(values.masks.boxes_xywh, self._params.embed, values.picture.size_wh)
        on_progress = values.progress.part(SHARE_OF_PROPOSING, 1)
        answers = ask_each(self._model, partial(self._name, values), windows.tolist())
        named = {}
        for index, label in enumerate(answers):
            if label is not None:
                named[index] = label
            on_progress((index + 1) / len(windows))
        return replace(
            values.masks.select(list(named)),
            labels=self._spell(named.values()),
            scores=np.ones(len(named)),
        )

    def _name(self, values: ViewValues, window_xyxy: list[int]) -> str | None:
        left, top, right, bottom = window_xyxy
        crop = Picture(values.picture.pixels[top:bottom, left:right])
        try:
            reply = cached_reply(self._model, replace(self._request, picture=crop), self._cache)
        except ImageError:
            if self._cache.computes:
                raise
            return None  # a dry run goes on, to count the calls for all masks
        values.replies.append(reply)
        try:
            return read_crop_label(reply, self._classes)
        except ValueError as error:
            cause = why_unusable(reply, error, self._params.count.seed)
            raise ImageError(f"for the crop at ({left}, {top}), the model's {cause}") from error


def read_crop_label(reply: Reply, categories: Sequence[str]) -> str | None:
    """`None` if the model says that it recognises nothing. Raises `ValueError` if it is unclear."""

    def read(answer: Pairs) -> str | None:
        labels = [value for key, value in answer if key == "label"]
        if len(labels) != 1:
            raise ValueError("it has not one `label`")
        (label,) = labels
        key = label_key(label) if isinstance(label, str) else None
        if label is None or (key in _WORDS_FOR_NULL and key not in by_key(categories)):
            return None
        return read_label(label, categories)

    return only_answer(reply, read)
