"""A language or vision-language model, run through transformers, as a `ChatModel`."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import llguidance
import torch
from torch import Tensor

from skytally.core.errors import ImageError, ModelError
from skytally.core.picture import Picture
from skytally.models.chat.allowance import whole_number
from skytally.models.fingerprints import fingerprint
from skytally.models.hardware import Hardware, in_batches
from skytally.models.protocols import ChatRequest, Reply, Sampling, chat_image
from skytally.models.weights import (
    Weights,
    load_config,
    load_model,
    load_once,
    load_processor,
    load_tokenizer,
    loading,
)

# For models with no chat template. BLIP-2 was evaluated with this form.
_PLAIN_PROMPT = "Question: {} Answer:"


class Prompter:
    """Turns prompts and pictures into a model's input tensors."""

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
            plain = [_PLAIN_PROMPT.format(text) for text in texts]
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


_SEPARABLE_ENCODERS = {"gemma3", "idefics3", "internvl", "llava", "ovis2", "qwen2_5_vl"}
"""Architectures whose features are known to line up, picture by picture, in `pooler_output`."""
_USUAL_OPTIONS = {"qwen2_5_vl": {"min_pixels": 256 * 28**2, "max_pixels": 1280 * 28**2}}
"""The authors of both papers give Qwen 256 to 1,280 tokens for an image."""
_MAX_CACHED_PICTURES = 64
_UNUSED = {"last_hidden_state", "hidden_states"}


class PictureFeatures:
    """Encodes each picture once, however many questions are asked about it."""

    def __init__(self, model: Any) -> None:
        self._encode = model.base_model.get_image_features
        self._known: dict[str, Any] = {}

    def joined(self, pictures: Sequence[Picture], inputs_of: Callable[[Picture], Any]) -> Any:
        """Return what the model's own encoder would for the whole batch."""
        each = [self._features(picture, inputs_of) for picture in pictures]
        pooled = [features.pooler_output for features in each]
        as_tensors = isinstance(pooled[0], torch.Tensor)
        whole = torch.cat(pooled) if as_tensors else [part for parts in pooled for part in parts]
        return type(each[0])(**{**each[0], "pooler_output": whole})

    def _features(self, picture: Picture, inputs_of: Callable[[Picture], Any]) -> Any:
        if picture.digest not in self._known:
            if len(self._known) == _MAX_CACHED_PICTURES:
                del self._known[next(iter(self._known))]
            taken = inspect.signature(self._encode).parameters
            inputs = {key: value for key, value in inputs_of(picture).items() if key in taken}
            output = self._encode(**inputs, return_dict=True)
            used = {key: value for key, value in output.items() if key not in _UNUSED}
            self._known[picture.digest] = type(output)(**used)
        return self._known[picture.digest]


_VISION_MODEL, _TEXT_MODEL = "AutoModelForImageTextToText", "AutoModelForCausalLM"
# transformers' defaults, in place of a checkpoint's own. With Qwen-VL's `top_k: 1`, say, every
# seed and temperature gives the same reply.
_ONE_SEQUENCE = {"num_beams": 1, "num_return_sequences": 1, "penalty_alpha": None}
_CUT_OFFS = {
    "top_k": 50,
    "top_h": None,
    "min_p": None,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
}


class _Loaded(NamedTuple):
    model: Any
    prompter: Prompter
    stops: list[int]
    features: PictureFeatures | None


class LocalChat:
    concurrency = 1

    def __init__(
        self, model: str, hardware: Hardware, options: Mapping[str, Any] | None = None
    ) -> None:
        """`options` go to the processor with each picture."""
        self._weights, self._hardware, self._options = Weights.find(model), hardware, options or {}
        self.batch_size = whole_number("SKYTALLY_BATCH_SIZE", default=8, least=1)
        self.fingerprint = fingerprint(
            __name__, self._weights.identity, hardware.float_precision, self._options
        )

    def generate(self, request: ChatRequest) -> Reply:
        return self.generate_batch([request])[0]

    def generate_batch(self, requests: Sequence[ChatRequest]) -> list[Reply]:
        replies = list(in_batches(self._replies, requests, self.batch_size))
        if len(replies[0]) < min(len(requests), self.batch_size):
            self.batch_size = len(replies[0])
        return [reply for batch in replies for reply in batch]

    def _replies(self, requests: Sequence[ChatRequest]) -> list[Reply]:
        pictures = [request.picture for request in requests if request.picture is not None]
        if pictures and not self._takes_images:
            raise ModelError(
                f"{self._weights.location}: reads only text, and can't be shown an image; "
                "choose a vision-language model, such as smolvlm"
            )
        inputs = self._inputs([request.prompt for request in requests], pictures)
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        self._check_context_length(max(lengths), requests[0].sampling.max_tokens)
        rows = self._new_tokens(inputs, pictures, requests[0])
        return [self._reply(row, length) for row, length in zip(rows, lengths, strict=True)]

    def _inputs(self, prompts: Sequence[str], pictures: Sequence[Picture]) -> Any:
        inputs = self._loaded.prompter.inputs(prompts, pictures).to(self._hardware.device)
        return inputs.to(self._hardware.dtype) if pictures else inputs

    def _check_context_length(self, prompt_tokens: int, max_tokens: int) -> None:
        limit = getattr(self._config.get_text_config(), "max_position_embeddings", None)
        if limit and prompt_tokens + max_tokens > limit:
            raise ImageError(
                f"a prompt of {prompt_tokens} tokens and a reply of up to {max_tokens} don't fit "
                f"in the model's {limit}; shorten the prompt, or lower max_tokens"
            )

    def _new_tokens(self, inputs: Any, pictures: Sequence[Picture], request: ChatRequest) -> Any:
        """Generate for each row, with the sampling and the schema of `request`."""
        model, prompter, stops, features = self._loaded
        if not pictures and self._config.model_type == "blip-2":
            model = model.language_model  # the whole model insists on a picture
        constraints = (
            [] if request.schema is None else [SchemaConstraint(self._tokens, request.schema)]
        )
        with torch.inference_mode(), self._hardware.seeded(request.sampling.seed):
            if pictures and features is not None:
                encoded = features.joined(pictures, lambda picture: self._inputs([""], [picture]))
                inputs = {**inputs, "mm_encoder_outputs": {"image": encoded}}
                del inputs["pixel_values"]
            output = model.generate(
                **inputs,
                **_decoding(request.sampling),
                logits_processor=constraints,
                eos_token_id=stops,
                pad_token_id=prompter.tokenizer.pad_token_id,
            )
        # A separate decoder starts from one token of its own, and not from the prompt.
        start = 1 if self._config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return output[:, start:].tolist()

    def _reply(self, row: list[int], prompt_tokens: int) -> Reply:
        stop = next((place for place, token in enumerate(row) if token in self._loaded.stops), None)
        text = self._loaded.prompter.tokenizer.decode(
            row[:stop], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        written = len(row) if stop is None else stop + 1
        return Reply(text, stop is None, input_tokens=prompt_tokens, output_tokens=written)

    @cached_property
    def _config(self) -> Any:
        with loading(self._weights.location):
            return load_config(self._weights)

    @cached_property
    def _takes_images(self) -> bool:
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

        own_code = getattr(self._config, "auto_map", ())
        return (
            type(self._config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or _VISION_MODEL in own_code
        )

    @cached_property
    def _loaded(self) -> _Loaded:
        weights, device, dtype = self._weights, self._hardware.device, self._hardware.dtype

        def load() -> tuple[Any, Any]:
            model = load_model(
                _VISION_MODEL if self._takes_images else _TEXT_MODEL, weights, device, dtype
            )
            return model, (load_processor if self._takes_images else load_tokenizer)(weights)

        with loading(weights.location):
            model, processor = load_once("chat", (weights, device, dtype), load)
            usual = _USUAL_OPTIONS.get(self._config.model_type, {})
            prompter = Prompter(processor, usual | dict(self._options))
        features = (
            PictureFeatures(model) if self._config.model_type in _SEPARABLE_ENCODERS else None
        )
        return _Loaded(model, prompter, _stop_tokens(model, prompter), features)

    @cached_property
    def _tokens(self) -> llguidance.LLTokenizer:
        from llguidance.hf import from_tokenizer  # imports transformers

        tokenizer = self._loaded.prompter.tokenizer
        size = max(self._config.get_text_config().vocab_size, len(tokenizer))
        with loading(self._weights.location):
            return from_tokenizer(tokenizer, size, self._loaded.stops)


def _stop_tokens(model: Any, prompter: Prompter) -> list[int]:
    tokenizer = prompter.tokenizer
    stop = model.generation_config.eos_token_id or tokenizer.eos_token_id
    stops = stop if isinstance(stop, list) else [stop]
    if prompter.has_template:
        return stops
    # A model that only continues text would go on to make up the next question.
    spelled = tokenizer.encode("\n", add_special_tokens=False)
    line_end = [token for token in spelled if tokenizer.decode([token]) == "\n"]
    return sorted({*stops, tokenizer.eos_token_id, *line_end})


def _decoding(sampling: Sampling) -> dict[str, Any]:
    options: dict[str, Any] = {"max_new_tokens": sampling.max_tokens, "do_sample": False}
    if sampling.temperature > 0:
        options |= {"do_sample": True, "temperature": sampling.temperature, "top_p": sampling.top_p}
        options |= _CUT_OFFS
    return options | _ONE_SEQUENCE


# With free whitespace, a small model can fill its whole reply with it.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class SchemaConstraint:
    """A logits processor that allows only the tokens that keep the reply within a JSON schema."""

    def __init__(self, tokens: llguidance.LLTokenizer, schema: Mapping[str, Any]) -> None:
        # With forcing, a class such as `<image>` would be spelled as that control token.
        styled = json.dumps({**schema, "x-guidance": _JSON_STYLE})
        grammar = f'%llguidance {{"no_forcing": true}}\nstart: %json {styled}'
        self._matcher = llguidance.LLMatcher(tokens, grammar)
        self._started = False

    def __call__(self, written: Tensor, logits: Tensor) -> Tensor:
        if self._started:
            self._matcher.consume_token(int(written[0, -1]))
        self._started = True
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logits.masked_fill(allowed[: logits.shape[1]].to(logits.device) == 0, -torch.inf)
