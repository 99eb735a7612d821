"""What a candidate is given and returns, and a chat model as a candidate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.final_answer import final_answer
from skytally.core.picture import Picture
from skytally.core.usage import total_tokens
from skytally.models.chat.cached import ask_each, batched_ahead
from skytally.models.protocols import ChatModel, ChatRequest, chat_image
from skytally.params.qa import AnswerParams
from skytally.qa.prompting import Asker, first_sampling
from skytally.qa.questions import category_of
from skytally.qa.text import is_error_text

_BLIND_PREFIX = (
    "This question is about an aerial image that you can't see. Guess the likeliest answer, and "
    "give it as if you saw the image.\n"
)


class Question(NamedTuple):
    """All that a candidate is told of a pair."""

    question_type: str
    text: str


class ImageQuestions(NamedTuple):
    """The questions about one image. `read` may raise `ImageError`."""

    image: str
    read: Callable[[], Picture]
    questions: tuple[Question, ...]


@dataclass(frozen=True, kw_only=True)
class Response:
    """The keys of an `Answer` that a candidate fills in."""

    model_answer: str | None = None
    error: str | None = None
    abstained: bool | None = None
    truncated: bool | None = None
    fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


Candidate = Callable[[Iterable[ImageQuestions]], Iterator[Response]]
"""Yields one response for each question, in order."""


class _Request(NamedTuple):
    asker: Asker
    prompt: str
    picture: Picture | None


@dataclass(frozen=True)
class ChatCandidate:
    """Answers with a chat model. If `blind`, the model does not see the image."""

    model: ChatModel
    params: AnswerParams
    cache: ItemCache
    blind: bool = False

    def __call__(self, images: Iterable[ImageQuestions]) -> Iterator[Response]:
        requests = batched_ahead(self.model, self._requests(images), _first_request, self.cache)
        return ask_each(self.model, self._respond, requests)

    def _requests(self, images: Iterable[ImageQuestions]) -> Iterator[_Request | Response]:
        """Yield a request for each question, or a failed response if its image is unreadable."""
        short, long = map(self._asker, (self.params.max_tokens, self.params.caption_max_tokens))
        for image in images:
            try:
                # Shrunk here, once, because many images can wait in line.
                picture = None if self.blind else Picture(np.asarray(chat_image(image.read())))
            except ImageError as error:
                failed = Response(error=str(error), fingerprint=self.model.fingerprint)
                yield from [failed] * len(image.questions)
                continue
            for question_type, text in image.questions:
                asker = long if category_of(question_type) == "captions" else short
                prompt = (self.params.prompt or "{question}").replace("{question}", text)
                yield _Request(asker, _BLIND_PREFIX + prompt if self.blind else prompt, picture)

    def _asker(self, max_tokens: int) -> Asker:
        params = self.params.model_copy(update={"max_tokens": max_tokens})
        return Asker(self.model, params, "answer", self.cache, allow_truncated=True)

    def _respond(self, request: _Request | Response) -> Response:
        if isinstance(request, Response):
            return request
        outcome = request.asker.ask(request.prompt, _parse_answer, request.picture)
        tokens = total_tokens(outcome.replies)
        return Response(
            model_answer=outcome.value,
            error=outcome.error,
            truncated=True if outcome.value and outcome.replies[-1].truncated else None,
            fingerprint=self.model.fingerprint,
            input_tokens=tokens.get("input"),
            output_tokens=tokens.get("output"),
        )


def _first_request(request: _Request | Response) -> ChatRequest | None:
    if isinstance(request, Response):
        return None
    return ChatRequest(request.prompt, request.picture, None, first_sampling(request.asker.params))


def _parse_answer(text: str) -> str:
    if not final_answer(text):
        raise ValueError("it is empty")
    if is_error_text(text):
        raise ValueError("it is an error message")
    return text.strip()
