"""The settings of scoring."""

from pydantic import Field

from skytally.params.section import Section


class ScoreParams(Section):
    resamples: int = Field(default=1000, ge=0, le=100_000)
    seed: int = Field(default=0, ge=0)
