"""A chat model as a candidate, with the image or blind."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.picture import Picture
from skytally.core.usage import total_tokens
from skytally.models.chat.cached import ask_each, batched_ahead
from skytally.models.protocols import ChatModel, ChatRequest, chat_image
from skytally.params.qa import AnswerParams
from skytally.qa.answer.candidates import ImageQuestions, Response
from skytally.qa.asking import Asker, first_sampling
from skytally.qa.error_text import is_error_text
from skytally.qa.questions import category_of

_GUESS = (
    "This question is about an aerial image that you can't see. Guess the likeliest answer, and "
    "give it as if you saw the image.\n"
)


class _Asked(NamedTuple):
    asker: Asker
    prompt: str
    picture: Picture | None


@dataclass(frozen=True)
class ChatCandidate:
    model: ChatModel
    params: AnswerParams
    cache: ItemCache
    blind: bool = False

    def __call__(self, sheets: Iterable[ImageQuestions]) -> Iterator[Response]:
        asked = batched_ahead(self.model, self._asked(sheets), _first_request, self.cache)
        return ask_each(self.model, self._respond, asked)

    def _asked(self, sheets: Iterable[ImageQuestions]) -> Iterator[_Asked | Response]:
        """A response already, for a question whose image can't be read."""
        short, long = map(self._asker, (self.params.max_tokens, self.params.caption_max_tokens))
        for sheet in sheets:
            try:
                # Shrunk here, once, because many images can wait in line.
                picture = None if self.blind else Picture(np.asarray(chat_image(sheet.read())))
            except ImageError as error:
                failed = Response(error=str(error), fingerprint=self.model.fingerprint)
                yield from [failed] * len(sheet.questions)
                continue
            for question_type, text in sheet.questions:
                asker = long if category_of(question_type) == "captions" else short
                yield _Asked(asker, _GUESS + text if self.blind else text, picture)

    def _asker(self, max_tokens: int) -> Asker:
        params = self.params.model_copy(update={"max_tokens": max_tokens})
        return Asker(self.model, params, "answer", self.cache, keeps_cut_off=True)

    def _respond(self, asked: _Asked | Response) -> Response:
        if isinstance(asked, Response):
            return asked
        outcome = asked.asker.ask(asked.prompt, _answer_in, asked.picture)
        tokens = total_tokens(outcome.replies)
        return Response(
            model_answer=outcome.value,
            error=outcome.error,
            truncated=True if outcome.value and outcome.replies[-1].truncated else None,
            fingerprint=self.model.fingerprint,
            input_tokens=tokens.get("input"),
            output_tokens=tokens.get("output"),
        )


def _first_request(asked: _Asked | Response) -> ChatRequest | None:
    if isinstance(asked, Response):
        return None
    return ChatRequest(asked.prompt, asked.picture, None, first_sampling(asked.asker.params))


def _answer_in(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if is_error_text(text):
        raise ValueError("it is an error message")
    return text.strip()
