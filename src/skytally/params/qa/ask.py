"""The settings of the label track."""

from pydantic import Field

from skytally.params.qa import ChatParams


class AskParams(ChatParams):
    geometry: bool = True
    model: str | None = Field(default=None, min_length=1)
