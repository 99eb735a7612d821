"""The settings of judging."""

from typing import Literal

from pydantic import Field

from skytally.params.qa import ChatParams


class JudgeParams(ChatParams):
    kind: Literal["rules", "local", "llm"] = "local"
    model: str = Field(default="openai:gpt-4.1", min_length=1)
    entailer: str = "facebook/bart-large-mnli"
