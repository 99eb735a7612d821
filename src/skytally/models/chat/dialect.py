"""The parameters that an OpenAI-compatible service takes, as learned from its refusals."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from skytally.models.protocols import ChatRequest

REASONING_TOKENS = 25_000
"""Added to a reply's limit, which a model's hidden reasoning counts against."""

_LIMIT, _NEW_LIMIT, _SCHEMA = "max_tokens", "max_completion_tokens", "response_format"
_SUGGESTED_NAME = re.compile(r"\buse \W*([a-z]+_[a-z_]+)\W* instead")
_LIMIT_TOO_LOW = re.compile(r"output limit was reached|tokens reached")
_LIMIT_TOO_HIGH = re.compile(r"too large|less than|at most|exceed|context length|range|<=")


@dataclass(frozen=True)
class Dialect:
    names: Mapping[str, str | None] = field(default_factory=dict)
    """The service's name for a parameter that it rejected, or `None` if it has none."""
    reasons: bool = False
    """Whether the model needs room for reasoning."""
    rejected_limit: float = math.inf
    """A token limit this high is left out, so that the service applies its own, lower one."""

    def parameters(self, request: ChatRequest) -> dict[str, Any]:
        return {sent: value for sent, (_, value) in self._parameters(request).items()}

    def after_refusal(self, request: ChatRequest, body: object) -> Self | None:
        """The dialect to try after an error with this body, or `None` if none can help."""
        text, sent = str(body).lower(), self._parameters(request)
        if _LIMIT_TOO_LOW.search(text):
            return None if self.reasons else replace(self, reasons=True)
        if self.names.get(_LIMIT, _LIMIT) in sent and _is_about_a_high_limit(text):
            return replace(self, rejected_limit=self._limit(request))
        # Many servers reject a schema in words of their own.
        culprit = _named_parameter(body, list(sent)) or _SCHEMA
        if culprit not in sent:
            return None
        name, new_name = sent[culprit][0], None
        if name not in self.names and name != _SCHEMA:
            suggested = _SUGGESTED_NAME.search(text)
            if suggested and suggested[1] not in sent:
                new_name = suggested[1]
            elif name == _LIMIT:
                new_name = _NEW_LIMIT
        # The limit was renamed for models that reason.
        reasons = self.reasons or new_name == _NEW_LIMIT
        return replace(self, names={**self.names, name: new_name}, reasons=reasons)

    def merged(self, other: Self) -> Self:
        return replace(
            self,
            names={**self.names, **other.names},
            reasons=self.reasons or other.reasons,
            rejected_limit=min(self.rejected_limit, other.rejected_limit),
        )

    def _limit(self, request: ChatRequest) -> int:
        return request.sampling.max_tokens + REASONING_TOKENS * self.reasons

    def _parameters(self, request: ChatRequest) -> dict[str, tuple[str, Any]]:
        """Map the name that each parameter is sent under to our name for it and its value."""
        values: dict[str, Any] = vars(request.sampling) | {_LIMIT: self._limit(request)}
        if values[_LIMIT] >= self.rejected_limit:
            del values[_LIMIT]
        if request.schema is not None:
            # OpenAI's strict mode accepts only objects whose keys are all known beforehand.
            strict = request.schema.get("additionalProperties") is False
            schema = {"name": "reply", "schema": request.schema, "strict": strict}
            values[_SCHEMA] = {"type": "json_schema", "json_schema": schema}
        return {
            sent: (name, value)
            for name, value in values.items()
            if (sent := self.names.get(name, name))
        }


def _is_about_a_high_limit(text: str) -> bool:
    return "tokens" in text and _LIMIT_TOO_HIGH.search(text) is not None


def _named_parameter(body: object, sent: list[str]) -> str | None:
    """Return the rejected parameter: OpenAI's `param`, or else the first that the error names."""
    if isinstance(body, dict) and body.get("param") in sent:
        return str(body["param"])
    text = str(body).lower()
    places = {
        name: found.start()
        for name in sent
        if (found := re.search(rf"\b{name.replace('_', '[_ -]?')}\b", text))
    }
    if "top_p" in places and "temperature" in places and "both" in text:
        return "top_p"  # only one is allowed, and retries depend on the temperature
    return min(places, key=places.__getitem__, default=None)
