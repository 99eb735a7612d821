"""The settings of answering."""

from pydantic import Field

from skytally.params.qa import ChatParams


class AnswerParams(ChatParams):
    max_tokens: int = Field(default=64, ge=1)
    caption_max_tokens: int = Field(default=160, ge=1)
    candidates: tuple[str, ...] = Field(default=("smolvlm", "blind", "skytally"), min_length=1)
    blind_model: str = Field(default="smolvlm", min_length=1)
