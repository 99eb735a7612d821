"""What all sections of the parameters share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from skytally.core.redaction import URL_START, without_passwords

Fraction = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _without_secrets(cls, value: object) -> object:
        """Settings are stored with each result, and none of them takes a signed URL."""
        is_url = isinstance(value, str) and URL_START.match(value)
        return without_passwords(str(value)) if is_url else value
