"""The settings of curation."""

from pydantic import Field

from skytally.params.qa import ChatParams
from skytally.params.section import Fraction


class CurateParams(ChatParams):
    max_tokens: int = Field(default=1024, ge=1)
    attempts: int = Field(default=2, ge=1, le=10)
    model: str | None = Field(default=None, min_length=1)
    pairs_per_request: int = Field(default=10, ge=1, le=50)
    sample: Fraction = 0.1
