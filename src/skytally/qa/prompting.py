"""Asking a language model until its reply can be used, with every attempt paid for once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.final_answer import after_reasoning
from skytally.core.picture import Picture
from skytally.models.chat.cached import cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply, Sampling
from skytally.params.qa import ChatParams

# At temperature 0, a new seed would bring the same reply.
_RETRY_TEMPERATURE = 0.5

Schema = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """The parsed `value`, or else an `error` with cause and remedy, and every attempt's reply."""

    value: T | None
    error: str | None
    replies: tuple[Reply, ...]


@dataclass(frozen=True)
class Asker:
    """Asks a chat model through the cache. `section` is how error messages name `params`."""

    model: ChatModel
    params: ChatParams
    section: str
    cache: ItemCache
    allow_truncated: bool = False

    def ask(
        self,
        prompt: str,
        parse: Callable[[str], T],
        picture: Picture | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> Outcome[T]:
        """Ask until `parse` accepts a reply without a `ValueError`, or the attempts run out."""
        sampling, replies = first_sampling(self.params), list[Reply]()
        while True:
            request = ChatRequest(prompt, picture, schema, sampling)
            try:
                replies.append(reply := cached_reply(self.model, request, self.cache))
            except ImageError as error:
                return Outcome(None, str(error), tuple(replies))
            try:
                return Outcome(parse(self._usable_text(reply)), None, tuple(replies))
            except ValueError as error:
                if len(replies) == self.params.attempts:
                    return Outcome(None, self._why_unusable(reply, error), tuple(replies))
            sampling = _next_sampling(sampling, reply)

    def _usable_text(self, reply: Reply) -> str:
        if reply.refused:
            raise ValueError("the model refused")
        text = after_reasoning(reply.text)
        if reply.truncated and not (self.allow_truncated and text.strip()):
            raise ValueError("it was cut off")
        return text

    def _why_unusable(self, reply: Reply, cause: ValueError) -> str:
        return (
            f"the reply {reply.text[:60]!r} can't be used: {cause}; to ask anew for such replies "
            f"alone, set {self.section}.attempts={self.params.attempts + 1}"
        )


def first_sampling(params: ChatParams) -> Sampling:
    return Sampling(params.temperature, 1.0, params.max_tokens, params.seed)


def _next_sampling(last: Sampling, reply: Reply) -> Sampling:
    """Return settings for a retry: a new seed, and more tokens if the reply was cut off."""
    if reply.truncated:
        last = replace(last, max_tokens=2 * last.max_tokens)
    return replace(last, seed=last.seed + 1, temperature=max(last.temperature, _RETRY_TEMPERATURE))


def object_schema(**properties: Schema) -> Schema:
    """Return the JSON schema of an object with exactly these keys, as strict mode requires."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
