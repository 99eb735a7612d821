"""Any OpenAI-compatible endpoint as a `ChatModel`. Only the client retries after an outage."""

import base64
import io
import os
import re
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, unquote, unquote_plus, urlsplit

import openai
from openai.types.chat import ChatCompletion

from skytally.cache import digest
from skytally.core.errors import ImageError, InputError, ModelError, SkyTallyError
from skytally.core.final_answer import after_reasoning, has_reasoning
from skytally.core.picture import Picture
from skytally.core.redaction import without_passwords
from skytally.core.usage import total_tokens
from skytally.models.chat.allowance import STOP_ON_OUTAGE, Allowance, whole_number
from skytally.models.chat.dialect import Dialect
from skytally.models.protocols import ChatRequest, Reply, chat_image

_OPENAI = "OPENAI"
_OPENAI_URL = "https://api.openai.com/v1"
_ROUTE = "/chat/completions"
_NO_KEY = "unused"
_MIN_SECRET_LENGTH = 8  # shorter keys are placeholders, which can also be parts of words
_CHARACTERS_PER_TOKEN = 4
_REJECTED_REQUEST, _REJECTED_RUN, _OUTAGE = (400, 413, 422), (401, 403, 404), (408, 409, 429)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance is too low")
# Some services answer a wrong key or model name with a 400.
_BAD_KEY_OR_MODEL = re.compile(
    r"API key not valid|valid API key|Incorrect API key"
    r"|Server is pinned to|Invalid model|not a valid model|model_not_found"
)


class OpenAIChat:
    def __init__(
        self, model: str, endpoint: str = _OPENAI, allowance: Allowance | None = None
    ) -> None:
        """`endpoint` is the prefix of the variables that hold the server's address and key."""
        self._model, self._endpoint, self._allowance = model, endpoint, allowance or Allowance()
        self._outage = ModelError if whole_number(STOP_ON_OUTAGE, 0, least=0) else ImageError
        self._url_variable, self._key_variable = f"{endpoint}_BASE_URL", f"{endpoint}_API_KEY"
        self._key = os.environ.get(self._key_variable, "").strip()
        url = os.environ.get(self._url_variable, "").strip()
        if not url and endpoint != _OPENAI:
            raise InputError(
                f"{self._url_variable} is not set; set it to the address of the server that has "
                f"{model}, such as http://localhost:8000/v1"
            )
        try:
            parts = urlsplit(url or _OPENAI_URL)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{self._url_variable} is not a URL; give one such as http://localhost:8000/v1"
            ) from None
        # Azure's portal shows the whole route.
        path = parts.path.rstrip("/").removesuffix(_ROUTE)
        self._url, self._query = f"{parts.scheme}://{parts.netloc}{path}", parts.query
        self._server = parts.netloc.rpartition("@")[2] + path
        self._secrets = _secrets(self._key, parts)
        self._dialect, self._dialect_lock = Dialect(), threading.Lock()
        self._no_credit: str | None = None
        self.concurrency = whole_number("SKYTALLY_CONCURRENCY", default=4, least=1)
        self.fingerprint = digest("openai", self._server, model)

    def generate(self, request: ChatRequest) -> Reply:
        # Errors are raised `from None` because the client's own can quote the key.
        try:
            return self._generate(request)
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
            raise self._failure(error) from None
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            raise ImageError(
                f"{self._server} did not send a chat completion; check {self._url_variable}"
            ) from None

    def _generate(self, request: ChatRequest) -> Reply:
        paid = list[Reply]()
        while True:
            completion, dialect = self._complete(request)
            paid.append(reply := self._read(completion))
            # A server that reports no tokens is taken to have written all that it may.
            written = reply.output_tokens or request.sampling.max_tokens
            self._allowance.spend((reply.input_tokens or 0) + written)
            answer = after_reasoning(reply.text).strip()
            reasoned = _shows_reasoning(completion, reply) or (reply.truncated and not answer)
            with self._dialect_lock:
                self._dialect = self._dialect.merged(dialect).merged(Dialect(reasons=reasoned))
            is_full_length = len(answer) >= _CHARACTERS_PER_TOKEN * request.sampling.max_tokens
            if is_full_length or not (reply.truncated and reasoned):
                break
            if dialect.reasons:
                raise ImageError(
                    f"{self._model} used up its tokens on reasoning before it had answered; "
                    "raise max_tokens, or choose another model"
                )
        if len(paid) > 1 and (tokens := total_tokens(paid)):
            return replace(reply, input_tokens=tokens["input"], output_tokens=tokens["output"])
        return reply

    def _complete(self, request: ChatRequest) -> tuple[Any, Dialect]:
        """Send the request, adapting to refusals. Return the completion and the dialect used."""
        content: list[dict[str, Any]] = [{"type": "text", "text": request.prompt}]
        if request.picture is not None:
            content.insert(
                0, {"type": "image_url", "image_url": {"url": _data_url(request.picture)}}
            )
        asked = {"model": self._model, "messages": [{"role": "user", "content": content}]}
        # The client would put the route after a base URL's query, or encode that query anew.
        route, dialect = f"{_ROUTE}?{self._query}".removesuffix("?"), self._dialect
        while True:
            self._allowance.check_budget()
            if self._no_credit:
                raise ModelError(self._no_credit)
            body = dialect.parameters(request) | asked
            try:
                return self._client.post(route, cast_to=ChatCompletion, body=body), dialect
            except openai.APIStatusError as error:
                adapted = dialect.after_refusal(request, error.body)
                if error.status_code not in _REJECTED_REQUEST or not adapted or _stops_run(error):
                    raise
                dialect = adapted

    def _failure(self, error: openai.APIStatusError) -> SkyTallyError:
        said = self._describe(error)
        if _has_no_credit(error.response):
            # Kept, so that the requests which wait in other threads are not sent.
            self._no_credit = (
                f"{self._server}: the account has no credit left ({said}); add some, or set "
                f"{self._key_variable} to another account's key. All replies so far are cached"
            )
            return ModelError(self._no_credit)
        if _stops_run(error):
            return ModelError(
                f"{self._server} refused {self._model} ({said}); "
                f"check {self._key_variable}, {self._url_variable} and the model's name"
            )
        if error.status_code in _OUTAGE or error.status_code >= 500:
            return self._outage(f"{self._server} failed ({said}); run again to retry what failed")
        return ImageError(
            f"{self._server} rejected the request ({said}); "
            "change what it names, or choose another model"
        )

    @cached_property
    def _client(self) -> openai.OpenAI:
        if not self._key and self._url == _OPENAI_URL:
            raise ModelError(
                f"{self._model} needs a key; set {self._key_variable}, or set "
                f"{self._url_variable} to a server of your own, or choose a local model"
            )
        # As hooks, so that they apply to the client's retries too.
        hooks = {
            "request": [lambda _: self._allowance.wait_for_turn()],
            "response": [_forbid_retry_without_credit],
        }
        return openai.OpenAI(
            http_client=openai.DefaultHttpxClient(event_hooks=hooks),
            api_key=self._key or _NO_KEY,
            base_url=self._url,
            default_headers=self._headers(),
            max_retries=whole_number("SKYTALLY_RETRIES", default=4, least=0),
            timeout=whole_number("SKYTALLY_TIMEOUT", default=120, least=1),
        )

    def _headers(self) -> dict[str, Any]:
        azure = {"api-key": self._key} if self._key and "api-version=" in self._query else {}
        if self._endpoint == _OPENAI:
            return azure
        # The client would send what the OPENAI_ variables say to any server.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines]
        dropped = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        return {**dropped, **azure, "Authorization": f"Bearer {self._key or _NO_KEY}"}

    def _read(self, completion: Any) -> Reply:
        choice, usage = completion.choices[0], completion.usage
        refusal = getattr(choice.message, "refusal", None)
        text = refusal or choice.message.content or ""
        if isinstance(text, list):  # Mistral's reasoning models answer in parts
            text = "".join(part["text"] for part in text if part["type"] == "text")
        # A plain word in a query, such as a deployment's name, may be a label too.
        secrets = [word for word in self._secrets if word == self._key or not word.isalpha()]
        written = getattr(usage, "completion_tokens", None)
        return Reply(
            text=_masked(text, secrets),
            truncated=choice.finish_reason == "length",
            refused=bool(refusal) or choice.finish_reason == "content_filter",
            input_tokens=getattr(usage, "prompt_tokens", None),
            output_tokens=None if written is None else written + _uncounted_tokens(usage),
        )

    def _describe(self, error: openai.APIStatusError) -> str:
        detail: Any = error.body
        if isinstance(detail, list) and detail:  # as Gemini sends it
            detail = detail[0]
        for key in ("error", "message", "detail"):
            detail = detail.get(key, detail) if isinstance(detail, dict) else detail
        said = without_passwords(_masked(str(detail or "no reason"), self._secrets))
        return f"HTTP {error.status_code}: {said[:200]}"


def _secrets(key: str, url: SplitResult) -> list[str]:
    """Return the credentials that a server might quote back, in each spelling, longest first."""
    pairs = [pair.split("=", 1) for pair in url.query.split("&")]
    typed = [url.password or url.username or "", *(p[-1] for p in pairs if p[0] != "api-version")]
    spellings = {key, *typed, *map(unquote, typed), *map(unquote_plus, typed)}
    return sorted((s for s in spellings if len(s) >= _MIN_SECRET_LENGTH), key=len, reverse=True)


def _masked(text: str, secrets: list[str]) -> str:
    text = text.encode(errors="replace").decode()
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _has_no_credit(response: Any) -> bool:
    return response.status_code == 402 or _NO_CREDIT.search(response.text) is not None


def _forbid_retry_without_credit(response: Any) -> None:
    """OpenAI reports an empty account with a 429, which its client takes for a rate limit."""
    if response.is_error:
        response.read()
        if _has_no_credit(response):
            response.headers["x-should-retry"] = "false"


def _stops_run(error: openai.APIStatusError) -> bool:
    refused = error.status_code in _REJECTED_RUN or _BAD_KEY_OR_MODEL.search(error.response.text)
    return bool(refused) or _has_no_credit(error.response)


def _shows_reasoning(completion: Any, reply: Reply) -> bool:
    message, usage = completion.choices[0].message, completion.usage
    return bool(
        getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)
        or _uncounted_tokens(usage)
        or getattr(message, "reasoning_content", None)
        or getattr(message, "reasoning", None)
        or has_reasoning(reply.text)
    )


def _uncounted_tokens(usage: Any) -> int:
    """Gemini counts its reasoning in the total alone."""
    total, prompt, completion = (
        getattr(usage, f"{part}_tokens", None) or 0 for part in ("total", "prompt", "completion")
    )
    return max(0, total - prompt - completion) if prompt else 0


def _data_url(picture: Picture) -> str:
    buffer = io.BytesIO()
    chat_image(picture).save(buffer, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
