"""The settings of the description track."""

from pydantic import Field

from skytally.params.qa import ChatParams


class DescribeParams(ChatParams):
    model: str = Field(default="smolvlm", min_length=1)
