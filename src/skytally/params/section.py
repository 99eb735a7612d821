"""The base class of the parameters' sections."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from skytally.core.redaction import URL_START, without_passwords

Fraction = Annotated[float, Field(ge=0, le=1)]

_PLUGIN = re.compile(r"\w+(?:\.\w+)*:[A-Z_]\w*")


def is_plugin(name: str) -> bool:
    """Return whether a name has the form `module:Class`."""
    return _PLUGIN.fullmatch(name) is not None


def one_of_or_plugin(*names: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names and not is_plugin(name):
            raise ValueError(f"give {', '.join(names)} or your own module:Class")
        return name

    return AfterValidator(check)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _without_secrets(cls, value: object) -> object:
        """Settings are stored with each result, and none of them takes a signed URL."""
        is_url = isinstance(value, str) and URL_START.match(value)
        return without_passwords(str(value)) if is_url else value

    @classmethod
    def from_valid_part(cls, stored: Mapping[str, Any]) -> Self:
        """Build the section from those of these settings that are valid, and defaults."""
        values = dict(stored)
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section) and isinstance(values.get(name), Mapping):
                values[name] = field.default.from_valid_part(values[name])
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            invalid = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
        if invalid:
            return cls.from_valid_part({k: v for k, v in stored.items() if k not in invalid})
        # Each is valid alone but some conflict, so keep those that agree with the ones before.
        agreeing: dict[str, Any] = {}
        for name, value in values.items():
            with suppress(ValidationError):
                cls.model_validate(agreeing | {name: value})
                agreeing[name] = value
        return cls.model_validate(agreeing)
