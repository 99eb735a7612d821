"""A language model that may also see pictures, run through transformers, as a `ChatModel`."""

import gc
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import llguidance
import torch
from torch import Tensor

from skytally.cache import digest
from skytally.core.errors import ImageError, ModelError
from skytally.core.picture import Picture
from skytally.models.chat.allowance import whole_number
from skytally.models.chat.local_inputs import ARCHITECTURES, PictureFeatures, Prompter
from skytally.models.hardware import Hardware, in_batches
from skytally.models.pretrained import load_config, load_model, load_processor, load_tokenizer
from skytally.models.protocols import ChatRequest, Reply, Sampling
from skytally.models.weights import Weights, loading

_SEEING, _READING = "AutoModelForImageTextToText", "AutoModelForCausalLM"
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
        self.fingerprint = digest(
            "local", self._weights.identity, hardware.floats, *([options] if options else [])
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
        if pictures and not self._sees:
            raise ModelError(
                f"{self._weights.location}: reads only text, and can't be shown an image; "
                "choose a vision-language model, such as smolvlm"
            )
        inputs = self._inputs([request.prompt for request in requests], pictures)
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        self._check_room(max(lengths), requests[0].sampling.max_tokens)
        rows = self._write(inputs, pictures, requests[0])
        return [self._reply(row, length) for row, length in zip(rows, lengths, strict=True)]

    def _inputs(self, prompts: Sequence[str], pictures: Sequence[Picture]) -> Any:
        inputs = self._loaded.prompter.inputs(prompts, pictures).to(self._hardware.device)
        return inputs.to(self._hardware.dtype) if pictures else inputs

    def _check_room(self, prompt_tokens: int, max_tokens: int) -> None:
        limit = getattr(self._config.get_text_config(), "max_position_embeddings", None)
        if limit and prompt_tokens + max_tokens > limit:
            raise ImageError(
                f"a prompt of {prompt_tokens} tokens and a reply of up to {max_tokens} don't fit "
                f"in the model's {limit}; shorten the prompt, or lower max_tokens"
            )

    def _write(self, inputs: Any, pictures: Sequence[Picture], like: ChatRequest) -> Any:
        """The new tokens of each row."""
        model, prompter, stops, features = self._loaded
        if not pictures and self._config.model_type == "blip-2":
            model = model.language_model  # the whole model insists on a picture
        constraints = [] if like.schema is None else [Constraint(self._tokens, like.schema)]
        with torch.inference_mode(), self._hardware.seeded(like.sampling.seed):
            if pictures and features is not None:
                encoded = features.joined(pictures, lambda one: self._inputs([""], [one]))
                inputs = {**inputs, "mm_encoder_outputs": {"image": encoded}}
                del inputs["pixel_values"]
            output = model.generate(
                **inputs,
                **_decoding(like.sampling),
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
    def _sees(self) -> bool:
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

        own_code = getattr(self._config, "auto_map", ())
        return type(self._config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or _SEEING in own_code

    @cached_property
    def _loaded(self) -> _Loaded:
        gc.collect()  # the model before this one may be held by a cycle of references
        weights, device, dtype = self._weights, self._hardware.device, self._hardware.dtype
        with loading(weights.location):
            model = load_model(_SEEING if self._sees else _READING, weights, device, dtype)
            processor = (load_processor if self._sees else load_tokenizer)(weights)
            prompter = Prompter(processor, self._options)
        features = PictureFeatures(model) if self._config.model_type in ARCHITECTURES else None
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


class Constraint:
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
