"""The settings of curation."""

from pydantic import Field

from skytally.params.qa import ChatParams


class CurateParams(ChatParams):
    model: str | None = Field(default=None, min_length=1)
