"""What `dvc repro` builds a question-answer set from. `qa generate` takes it as options."""

from typing import Literal

from pydantic import Field

from skytally.params.section import Section


class QAParams(Section):
    path: str | None = None
    format: str | None = None
    tracks: tuple[Literal["labels", "descriptions"], ...] = Field(
        default=("labels", "descriptions"), min_length=1
    )
    max_images: int | None = Field(default=2, ge=1)
