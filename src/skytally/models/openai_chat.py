"""Any OpenAI-compatible endpoint as a `ChatModel`. Only the client retries."""

import base64
import io
import os
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import openai

from skytally.cache import digest
from skytally.errors import ImageError, InputError, ModelError
from skytally.imagery.picture import Picture
from skytally.models.allowance import Allowance
from skytally.models.chat_images import chat_image
from skytally.models.environment import STOP_ON_OUTAGE, whole_number
from skytally.models.protocols import ChatRequest, Reply

_OPENAI = "OPENAI"
_OPENAI_URL = "https://api.openai.com/v1"
_NO_KEY = "unused"
_MIN_SECRET_LENGTH = 8  # shorter keys are placeholders, which can also be parts of words
_REJECTED_REQUEST = (openai.BadRequestError, openai.UnprocessableEntityError)
_REJECTED_RUN = (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)


class OpenAIChat:
    def __init__(
        self, model: str, endpoint: str = _OPENAI, allowance: Allowance | None = None
    ) -> None:
        """`endpoint` starts the names of the two variables that give its address and its key."""
        self._model, self._endpoint, self._allowance = model, endpoint, allowance or Allowance()
        self._outage = ModelError if whole_number(STOP_ON_OUTAGE, 0, least=0) else ImageError
        self._url_variable, self._key_variable = f"{endpoint}_BASE_URL", f"{endpoint}_API_KEY"
        self._key = os.environ.get(self._key_variable, "").strip()
        self._url = os.environ.get(self._url_variable, "").strip().rstrip("/")
        if not self._url and endpoint != _OPENAI:
            raise InputError(
                f"{self._url_variable} is not set; set it to the address of the server that has "
                f"{model}, such as http://localhost:8000/v1"
            )
        self._url = self._url or _OPENAI_URL
        try:
            parts = urlsplit(self._url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{self._url_variable} is not a URL; give one such as http://localhost:8000/v1"
            ) from None
        self._server = parts.netloc.rpartition("@")[2] + parts.path
        self._takes_schemas = True
        self.concurrency = whole_number("SKYTALLY_CONCURRENCY", default=4, least=1)
        self.fingerprint = digest("openai", self._server, model)

    def generate(self, request: ChatRequest) -> Reply:
        self._allowance.check_budget()
        reply = self._generate(request)
        # A server that reports no tokens is taken to have written all that it may.
        written = reply.output_tokens or request.sampling.max_tokens
        self._allowance.spend((reply.input_tokens or 0) + written)
        return reply

    def _generate(self, request: ChatRequest) -> Reply:
        # Errors are raised `from None` because the client's own can quote the key.
        try:
            return self._read(self._complete(request))
        except _REJECTED_RUN as error:
            raise ModelError(
                f"{self._server} refused {self._model} ({self._describe(error)}); "
                f"check {self._key_variable}, {self._url_variable} and the model's name"
            ) from None
        except openai.APITimeoutError:
            raise self._outage(
                f"{self._server} did not answer in time; run again, or raise SKYTALLY_TIMEOUT"
            ) from None
        except openai.APIConnectionError:
            raise ModelError(
                f"{self._server} can't be reached; "
                f"check {self._url_variable} and that the server is up"
            ) from None
        except openai.APIStatusError as error:
            passing = error.status_code in (408, 409, 429) or error.status_code >= 500
            raise (self._outage if passing else ImageError)(
                f"{self._server} failed ({self._describe(error)}); run again to retry what failed"
            ) from None
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            raise ImageError(
                f"{self._server} did not send a chat completion; check {self._url_variable}"
            ) from None

    @cached_property
    def _client(self) -> openai.OpenAI:
        if not self._key and self._url == _OPENAI_URL:
            raise ModelError(
                f"{self._model} needs a key; set {self._key_variable}, or set "
                f"{self._url_variable} to a server of your own, or choose a local model"
            )
        # As a hook, so that the client's retries wait their turn too.
        paced = {"request": [lambda _: self._allowance.wait_for_turn()]}
        return openai.OpenAI(
            http_client=openai.DefaultHttpxClient(event_hooks=paced),
            api_key=self._key or _NO_KEY,
            base_url=self._url,
            default_headers=None if self._endpoint == _OPENAI else self._own_headers(),
            max_retries=whole_number("SKYTALLY_RETRIES", default=4, least=0),
            timeout=whole_number("SKYTALLY_TIMEOUT", default=120, least=1),
        )

    def _own_headers(self) -> dict[str, Any]:
        """The client would send what the OPENAI_ variables say to any server."""
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines]
        dropped = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        return {**dropped, "Authorization": f"Bearer {self._key or _NO_KEY}"}

    def _complete(self, request: ChatRequest) -> Any:
        content: list[dict[str, Any]] = [{"type": "text", "text": request.prompt}]
        if request.picture is not None:
            content.insert(0, {"type": "image_url", "image_url": {"url": _url(request.picture)}})
        arguments: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": "user", "content": content}],
            **vars(request.sampling),
        }
        create = self._client.chat.completions.create
        if request.schema is None or not self._takes_schemas:
            return create(**arguments)

        # OpenAI's strict mode accepts only objects whose keys are all known beforehand.
        strict = request.schema.get("additionalProperties") is False
        schema = {"name": "reply", "schema": request.schema, "strict": strict}
        structured: Any = {"type": "json_schema", "json_schema": schema}
        try:
            return create(**arguments, response_format=structured)
        except _REJECTED_REQUEST:
            completion = create(**arguments)
            self._takes_schemas = False
            return completion

    def _read(self, completion: Any) -> Reply:
        choice, usage = completion.choices[0], completion.usage
        refusal = getattr(choice.message, "refusal", None)
        return Reply(
            text=self._without_key(refusal or choice.message.content or ""),
            truncated=choice.finish_reason == "length",
            refused=bool(refusal) or choice.finish_reason == "content_filter",
            input_tokens=getattr(usage, "prompt_tokens", None),
            output_tokens=getattr(usage, "completion_tokens", None),
        )

    def _describe(self, error: openai.APIStatusError) -> str:
        detail = error.body.get("message") if isinstance(error.body, dict) else error.body
        return f"HTTP {error.status_code}: {self._without_key(str(detail or 'no reason'))[:200]}"

    def _without_key(self, text: str) -> str:
        text = text.encode(errors="replace").decode()
        return text.replace(self._key, "***") if len(self._key) >= _MIN_SECRET_LENGTH else text


def _url(picture: Picture) -> str:
    buffer = io.BytesIO()
    chat_image(picture).save(buffer, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
