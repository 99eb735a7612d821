"""Where a question-answer set comes from."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Origin:
    """`labels` is their file or folder, and `split` a list of images or the name of a folder."""

    root: Path
    format: str
    labels: Path | None = None
    split: str | None = None
    max_images: int | None = None
