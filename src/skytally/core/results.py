"""What a run returns."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from skytally.core.arguments import checked
from skytally.core.errors import InputError
from skytally.core.instances import Instances, Rle, in_brief
from skytally.core.labels import Counts
from skytally.core.picture import Window

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame

    from skytally.params import Params

SOURCE_LIST = "sources.json"
"""The file that marks a folder as a result."""
FINDER_FILE = "finder.npz"
NOWHERE = "POLYGON EMPTY"
"""The `area_wkt` of an image of which nothing can be searched."""

TileStatus = Literal["done", "empty", "outside", "failed", "waiting"]
"""A `waiting` tile was left out of a trial."""


class Searched(NamedTuple):
    """The outcome of one tile. `scale` is over 1 in a coarser pass."""

    window: Window
    scale: int
    status: TileStatus
    error: str | None = None


class NearMiss(NamedTuple):
    label: str
    score: float
    box: Window


class Uncut(NamedTuple):
    """The whole of an object that reaches beyond the sheet that reports it."""

    box: Window
    """In the sheet's pixels, so it can start below 0 or end beyond the sheet's size."""
    mask: Rle | None
    """Of the size of `box`."""


@dataclass(frozen=True)
class Correction:
    """A person's verdict on the object that has this image, box and first label."""

    image: str
    bbox: tuple[float, float, float, float]
    was: str
    label: str | None
    """`None` rejects the object."""


@dataclass(frozen=True)
class Mark:
    """What a person says of one shape in an image. It needs no model's object to refer to."""

    image: str
    box: Window
    """As in `Uncut`, it can reach beyond a sheet."""
    mask: Rle | None = field(hash=False, repr=False)
    """Of the size of `box`."""
    label: str | None
    """`None` says that it is no object."""
    was: str | None = None
    """What a model took it for."""
    score: float = 1.0

    @property
    def box_xywh(self) -> tuple[int, int, int, int]:
        return self.box.left, self.box.top, self.box.width, self.box.height


class Estimate(NamedTuple):
    """An audited count, with its 95% interval unless that is withheld."""

    zone: str | None
    """`None` stands for all that was searched."""
    label: str
    estimate: float
    low: int | None
    high: int | None
    checked: int
    plots: int
    is_partial: bool = False
    """Whether some images or tiles were not searched, so that the true total may be larger."""


def object_id(image: str, box_xywh: Sequence[float]) -> str:
    """An object keeps its id as long as it keeps its box, whatever becomes of the others."""
    place = repr((image, *map(float, box_xywh))).encode()
    # The letter keeps a spreadsheet from reading it as a number.
    return "x" + base64.b32encode(hashlib.sha256(place).digest()[:5]).decode().lower()


@dataclass(frozen=True, kw_only=True)
class ImageResult:
    """One image's outcome: either `objects`, which may be empty, or an `error`."""

    name: str
    size_wh: tuple[int, int] | None = None
    objects: Instances | None = None
    error: str | None = None
    classes: tuple[str, ...] = ()
    """The classes asked for by name. Each has a count, if only zero."""
    expected: Counts | None = None
    """What the counter said, which can be more than there were masks for."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    tiles: tuple[Searched, ...] = ()
    """Empty for an image that was seen whole."""
    area_wkt: str | None = None
    """The area of interest, in pixels."""
    scene: str | None = None
    """The name of the scene, if the image is one of its several sheets."""
    near_misses: tuple[NearMiss, ...] = ()
    """The best masks that were not counted, of classes of which none was found."""
    uncut: Mapping[int, Uncut] = field(default_factory=dict)
    """By their index in `objects`, where they are cut at the sheet's edge."""
    marked: frozenset[int] = frozenset()
    """The indices in `objects` of those that a person added, accepted or relabelled."""

    @property
    def is_outside(self) -> bool:
        """Whether it was not searched, as it has no imagery, or none in the area of interest."""
        return self.error is None and (self.area_wkt or "").endswith("EMPTY")

    @property
    def gaps(self) -> tuple[Window, ...]:
        """The tiles that failed, as (x, y, width, height). Objects there may be missing."""
        return tuple(tile.window for tile in self.tiles if tile.status == "failed")

    @property
    def is_partial(self) -> bool:
        """Whether some tile failed, or is waiting to be searched."""
        return any(tile.status in ("failed", "waiting") for tile in self.tiles)

    @property
    def status(self) -> Literal["ok", "partial", "outside", "failed"]:
        """As in `counts.csv`."""
        if self.is_outside:
            return "outside"
        return "failed" if self.objects is None else "partial" if self.is_partial else "ok"

    @property
    def counts(self) -> Counts | None:
        """How many of each label are in `objects`. `None`, and not zero, if the image failed."""
        if self.objects is None:
            return None
        zeros = dict.fromkeys([*self.classes, *sorted(self.expected or ())], 0)
        return zeros | Counter(sorted(self.objects.labels))

    def __repr__(self) -> str:
        found = in_brief(self.counts or {})
        outcome = {
            "ok": found,
            "partial": f"{found}; partial",
            "outside": "no imagery to search",
            "failed": f"failed: {self.error!s:.120}",
        }[self.status]
        return f"<ImageResult {self.name!r:.80}: {outcome}>"


class Presenter(Protocol):
    """Makes a result's frames and its picture, for which it knows the images and the zones.

    The code is in `outputs`. If this module imported it, it would be in the models' cache keys.
    """

    def objects(self, result: "Result", outline: str | None, pixels: bool) -> "GeoDataFrame": ...

    def counts(self, result: "Result") -> "DataFrame": ...

    def zones(self, result: "Result") -> "GeoDataFrame": ...

    def html(self, result: "Result") -> str: ...

    def detached(self, result: "Result") -> "Presenter":
        """Return one that no longer needs the images, and can be pickled."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """A run's outcome, image by image, in the order of the input."""

    images: tuple[ImageResult, ...]
    params: "Params"
    """As used, with `precision` resolved."""
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    """Of the models that the run relied on, by role."""
    corrections: tuple[Correction, ...] = ()
    """Those that `export` has applied, from all rounds."""
    marks: tuple[Mark, ...] = field(default=(), repr=False)
    """What a person has said, oldest first. `images` follows it."""
    overruled: tuple[Mark, ...] = field(default=(), repr=False)
    """The model's objects that the marks took out."""
    estimates: tuple[Estimate, ...] = ()
    """From an audit. Without one, the counts are unchecked."""
    run: str | None = None
    """The SHA-256 of the `objects.json` that this came from, by which MLflow knows its run."""
    finder: bytes | None = field(default=None, repr=False)
    """What the default method learned, as the content of `finder.npz`."""
    presenter: Presenter | None = field(default=None, compare=False)
    """Set by the public functions."""

    @property
    def failures(self) -> tuple[ImageResult, ...]:
        return tuple(image for image in self.images if image.error is not None)

    @property
    def is_complete(self) -> bool:
        """Whether no image failed, and each tile was searched."""
        return not any(image.error is not None or image.is_partial for image in self.images)

    @property
    def was_searched(self) -> bool:
        """Whether any image was. If not, there are no counts, which is not zero."""
        return any(image.status in ("ok", "partial") for image in self.images)

    @property
    def shortfall(self) -> str | None:
        """In words, why the result is incomplete."""
        statuses = Counter[str](image.status for image in self.images)
        faults = {"failed": "failed", "partial": "searched only in part"}
        said = [f"{statuses[key]:,} {fault}" for key, fault in faults.items() if statuses[key]]
        return f"of {_images(len(self.images))}, {' and '.join(said)}" if said else None

    @property
    def labels(self) -> list[str]:
        """The classes asked for, and then any others that were found."""
        return [*dict.fromkeys([*self.images[0].classes, *self.totals])]

    @property
    def totals(self) -> Counts:
        """Each label's count over the images that did not fail."""
        totals: Counts = {}
        for image in self.images:
            for label, count in (image.counts or {}).items():
                totals[label] = totals.get(label, 0) + count
        return totals

    @checked
    def to_geopandas(self, *, outline: str | None = None, pixels: bool = False) -> "GeoDataFrame":
        """Return the objects, as the layer `objects` of `objects.gpkg` has them.

        Args:
            outline: As for `detect`. By default, the result's own.
            pixels: Give each object in its image's pixels, with no CRS, as happens anyway if no
                image has a position. If only some have, the others' objects have no geometry.

        An incomplete result warns, and says why in the frame's `attrs["shortfall"]`.
        """
        return self._presenter.objects(self, outline, pixels)

    def counts_frame(self) -> "DataFrame":
        """Return the rows of `counts.csv`. An image that was not searched has missing counts."""
        return self._presenter.counts(self)

    def zones_frame(self) -> "GeoDataFrame":
        """Return the rows of `zones.csv`, each with its zone's polygons."""
        return self._presenter.zones(self)

    def __repr__(self) -> str:
        found = in_brief(self.totals) if self.was_searched else "no counts"
        extent = f"; {self.shortfall}" if self.shortfall else f" in {_images(len(self.images))}"
        return f"<Result: {found}{extent}>"

    def _repr_html_(self) -> str | None:
        return self.presenter.html(self) if self.presenter else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"presenter": self.presenter and self.presenter.detached(self)}

    @property
    def _presenter(self) -> Presenter:
        if self.presenter is None:
            raise InputError("this result knows nothing of its images; use one from `export`")
        return self.presenter


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"
