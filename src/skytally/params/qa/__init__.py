"""The settings of the question-answer stages, a module each."""

from pydantic import Field

from skytally.params.section import Section

TRACKS = ("labels", "descriptions")
FORMATS = ("loveda", "isaid", "whu", "inria", "coco", "voc", "dota", "nwpu", "xbd", "yolo", "none")


class ChatParams(Section):
    """How a stage asks a language model. An unusable reply is asked for anew, up to `attempts`."""

    temperature: float = Field(default=0, ge=0, le=2)
    max_tokens: int = Field(default=512, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**30)
    attempts: int = Field(default=1, ge=1, le=10)
