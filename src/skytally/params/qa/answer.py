"""The settings of answering."""

from pydantic import Field

from skytally.params.qa import ChatParams


class AnswerParams(ChatParams):
    candidates: tuple[str, ...] = Field(default=("smolvlm", "blind", "skytally"), min_length=1)
