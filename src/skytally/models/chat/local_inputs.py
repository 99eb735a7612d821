"""From prompts and pictures to a local model's input tensors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from skytally.core.picture import Picture
from skytally.models.protocols import chat_image

# For models with no chat template. BLIP-2 was evaluated with this form.
_PLAIN = "Question: {} Answer:"


class Prompter:
    def __init__(self, processor: Any, options: Mapping[str, Any]) -> None:
        """`processor` is a tokenizer if the model only reads text."""
        self._processor, self._options = processor, options
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        # A model writes on from the end of each row.
        self.tokenizer.padding_side = "left"
        self.has_template = bool(processor.chat_template)
        added = self.tokenizer.added_tokens_decoder.values()
        self._control_tokens = [token.content for token in added if token.special]

    def inputs(self, prompts: Sequence[str], pictures: Sequence[Picture]) -> Any:
        """There is a picture for each prompt, or none at all."""
        texts = [self._as_text(prompt) for prompt in prompts]
        images = [chat_image(picture) for picture in pictures]
        options = {"padding": True, "padding_side": "left", **(self._options if images else {})}
        if not self.has_template:
            options |= {"images": images} if images else {}
            plain = [_PLAIN.format(text) for text in texts]
            return self._processor(text=plain, return_tensors="pt", **options)
        if self._processor is self.tokenizer:
            return self._templated(texts, padding=True)
        contents: list[list[Any]] = [[{"type": "text", "text": text}] for text in texts]
        for content, image in zip(contents, images, strict=False):
            content.insert(0, {"type": "image", "image": image})
        return self._templated(contents, processor_kwargs=options)

    def _templated(self, contents: Sequence[Any], **options: object) -> Any:
        return self._processor.apply_chat_template(
            [[{"role": "user", "content": content}] for content in contents],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **options,
        )

    def _as_text(self, prompt: str) -> str:
        """Break up control tokens such as `<image>`, so that a user's words stay words."""
        for token in self._control_tokens:
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        return prompt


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
