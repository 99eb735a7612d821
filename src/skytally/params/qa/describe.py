"""The settings of the description track."""

from pydantic import Field

from skytally.params.qa import ChatParams


class DescribeParams(ChatParams):
    max_tokens: int = Field(default=1024, ge=1)
    attempts: int = Field(default=2, ge=1, le=10)
    model: str = Field(default="smolvlm", min_length=1)
    max_parts: int = Field(default=3, ge=1, le=20)
    max_tags: int = Field(default=5, ge=1, le=50)
    max_relations: int = Field(default=3, ge=1, le=50)
    questions_per_type: int = Field(default=1, ge=1, le=10)
