"""What is kept of a watched source between nights, in `runs/watch/<source>/`."""

import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import read_json, replacing
from skytally.core.labels import Counts


class Look(BaseModel):
    """What makes one image's counts comparable with another's."""

    resolution: float | None
    bands: str
    brightness: float
    """Of the valid pixels as the models see them, from 0 to 255."""
    missing: float
    """The share of pixels with no data."""


class InZone(BaseModel):
    counts: Counts = {}
    searched: float = 0
    """The share of the zone, less what its scene's earlier sheets have."""
    meets_a_failure: bool = False


class Image(BaseModel):
    """One version of an image. It has `counts` or an `error`, unless it is yet to be counted."""

    name: str
    file: str
    sha256: str = ""
    size: int = 0
    sidecars: str = ""
    """A digest of them."""
    date: datetime.date
    dated_by: Literal["tags", "name", "first seen"]
    bounds: tuple[float, float, float, float] | None = None
    area: float = 0
    """Of its valid pixels: in square metres, or in pixels if their size is unknown."""
    look: Look | None = None

    error: str | None = None
    rival: str | None = None
    """The file that it was set aside for."""
    counts: Counts | None = None
    is_partial: bool = False
    scene: str | None = None
    zones: dict[str, InZone] | None = None
    """By name. `None` if it has no position."""
    unlike: list[str] = []
    """How it differs from what the finder learned from."""

    @property
    def content(self) -> tuple[str, str]:
        """The same under any name."""
        return self.sha256, self.name.removeprefix(self.file)


class Stored(BaseModel):
    format_version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_json(path) if path.exists() else {})
        except ValidationError as error:
            raise InputError(
                f"{path}: damaged, or from a later SkyTally; upgrade, or move its folder away "
                "to count the source anew"
            ) from error

    def write(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_text(self.model_dump_json(), encoding="utf-8")


class Ledger(Stored):
    """The images of one series, all counted alike."""

    stamps: dict[str, str] = {}
    """Of each file that has been dealt with, together with its sidecars."""
    images: list[Image] = []
    alerted: list[str] = []
    logged_by: str | None = None
    kept_as: str | None = None


class Pin(BaseModel):
    """A finder that is kept. Its file is `finders/<digest>.npz`."""

    digest: str
    looks: list[Look] = []
    """The extremes of what it learned from."""
    learned_from: str | None = None
    """A digest of the batch, unless it was given."""


class Series(BaseModel):
    """What its counts have in common. Its ledger is `series-<number>.json`."""

    number: int
    settings: dict[str, Any]
    inputs: str
    """A digest of the question, the benchmark's definition and the zones."""
    finder: str | None
    looks: list[Look] = []
    """The extremes of its first night."""


class Watch(Stored):
    source: str = ""
    first_seen: dict[str, datetime.date] = {}
    """By content, so that a file keeps its date when it is renamed or uploaded again."""
    pins: dict[str, Pin] = {}
    """By a digest of what is asked for, and of the models."""
    series: list[Series] = []
