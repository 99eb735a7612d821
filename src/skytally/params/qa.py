"""The settings of the question-answer stages, in one section for each."""

from typing import Literal

from pydantic import Field, field_validator

from skytally.params.section import Fraction, Section

TRACKS = ("labels", "descriptions")
FIXED = "rsvlm-qa"
"""The format of a set that is already written."""
FORMATS = (
    *("loveda", "isaid", "whu", "inria", "coco", "voc", "dota", "nwpu", "xbd", "yolo"),
    *("none", FIXED),
)


class ChatParams(Section):
    """How a stage asks a language model. An unusable reply is asked for anew, up to `attempts`."""

    temperature: float = Field(default=0, ge=0, le=2)
    max_tokens: int = Field(default=512, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**30)
    attempts: int = Field(default=1, ge=1, le=10)


class QAParams(Section):
    path: str | None = None
    format: str | None = None
    tracks: tuple[Literal["labels", "descriptions"], ...] = Field(
        default=("labels", "descriptions"), min_length=1
    )
    max_images: int | None = Field(default=None, ge=1)

    @property
    def is_fixed(self) -> bool:
        is_a_file = self.format is None and (self.path or "").lower().endswith(".jsonl")
        return self.format == FIXED or is_a_file


class SourceParams(Section):
    connectivity: Literal[4, 8] = 8
    min_area: int = Field(default=10, ge=1)
    tile_size: int | None = Field(default=None, ge=32)
    iscrowd: Literal["objects", "crowds"] | None = None
    seed: int = Field(default=0, ge=0)


_UNCOUNTABLE = (
    *("agricultural", "agriculture", "bare", "bareland", "barren", "built up", "cloud"),
    *("cropland", "debris", "equipment", "farmland", "forest", "grass", "grassland", "ice"),
    *("impervious surface", "land", "pavement", "rangeland", "road", "rubble", "sand", "sea"),
    *("smoke", "snow", "soil", "vegetation", "water", "wetland", "woodland"),
)


class AskParams(ChatParams):
    per_type: int = Field(default=2, ge=1, le=100)
    uncountable: tuple[str, ...] = _UNCOUNTABLE
    geometry: bool = True
    model: str | None = Field(default=None, min_length=1)


class DescribeParams(ChatParams):
    max_tokens: int = Field(default=1024, ge=1)
    attempts: int = Field(default=2, ge=1, le=10)
    model: str | None = Field(default=None, min_length=1)
    max_parts: int = Field(default=3, ge=1, le=20)
    max_tags: int = Field(default=5, ge=1, le=50)
    max_relations: int = Field(default=3, ge=1, le=50)
    questions_per_type: int = Field(default=1, ge=1, le=10)


class CurateParams(ChatParams):
    max_tokens: int = Field(default=1024, ge=1)
    attempts: int = Field(default=2, ge=1, le=10)
    model: str | None = Field(default=None, min_length=1)
    pairs_per_request: int = Field(default=10, ge=1, le=50)
    sample: Fraction = 0.1


class AnswerParams(ChatParams):
    max_tokens: int = Field(default=64, ge=1)
    caption_max_tokens: int = Field(default=160, ge=1)
    candidates: tuple[str, ...] = Field(default=("smolvlm", "blind", "skytally"), min_length=1)
    blind_model: str = Field(default="smolvlm", min_length=1)
    prompt: str | None = None

    @field_validator("prompt")
    @classmethod
    def _has_the_question(cls, prompt: str | None) -> str | None:
        if prompt is not None and "{question}" not in prompt:
            raise ValueError("it needs {question} where the question goes")
        return prompt


class JudgeParams(ChatParams):
    kind: Literal["rules", "local", "llm"] = "local"
    model: str = Field(default="openai:gpt-4.1", min_length=1)
    entailer: str = "facebook/bart-large-mnli"
    prompt: str | None = None
    caption_prompt: str | None = None


class ScoreParams(Section):
    resamples: int = Field(default=1000, ge=0, le=100_000)
    seed: int = Field(default=0, ge=0)
