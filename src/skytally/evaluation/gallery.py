"""`gallery.html`: the images with the most errors, each with its truth beside its predictions."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from skytally.core.errors import ImageError
from skytally.core.files import replacing, write_jpeg
from skytally.core.instances import Instances
from skytally.core.picture import Picture
from skytally.core.rendering import render
from skytally.datasets.names import NameIndex
from skytally.evaluation.pairing import EvalImage, match_outcomes, recalled_by_proposals
from skytally.imagery.files import is_image_file
from skytally.imagery.sources import find_sources
from skytally.outputs.overlay import draw_overlay, largest_first
from skytally.params.recognition import EvaluateParams

_FOLDER, _SUFFIX = "gallery", ".overlay.jpg"

logger = logging.getLogger(__name__)


class Outcome(NamedTuple):
    colour: str
    meaning: str


OUTCOMES = {
    "right": Outcome("#00e5ff", "a match"),
    "Cls": Outcome("#ff3dd8", "wrong class"),
    "Loc": Outcome("#ffe119", "poor or repeated box"),
    "Bkg": Outcome("#ff7a00", "no true object there"),
    "Miss": Outcome("#ff2b2b", "not found"),
    "crowd": Outcome("#b36bff", "inside a crowd, not scored"),
    "true": Outcome("#ffffff", "a true object"),
}


class _Panel(NamedTuple):
    title: str
    objects: Instances
    outcomes: Sequence[str]


@dataclass(frozen=True)
class _Entry:
    image: EvalImage
    errors: Counter[str]
    panels: list[_Panel]
    reported: Counter[str]
    """The number of objects of each class that were predicted, counted or proposed."""


def write_gallery(
    images: Sequence[EvalImage], params: EvaluateParams, folder: Path | None, path: Path
) -> None:
    """Write the page and its overlays. With no `folder` of images, boxes are drawn on grey."""
    entries = [entry for image in images if (entry := _entry(image, params.iou)).errors]
    worst = sorted(entries, key=lambda entry: -entry.errors.total())[: params.gallery]
    pictures = _Pictures(folder, [image.truth.name for image in images]) if folder else None
    overlays = [
        _write_overlays(
            entry, pictures.read(entry.image) if pictures else None, number, path.parent
        )
        for number, entry in enumerate(worst, 1)
    ]
    used = {outcome for entry in worst for panel in entry.panels for outcome in panel.outcomes}
    page = render(
        "evaluation/gallery.html.jinja",
        entries=worst,
        overlays=overlays,
        faulty=len(entries),
        images=images,
        outcomes={name: outcome for name, outcome in OUTCOMES.items() if name in used},
        largest_first=largest_first,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _entry(image: EvalImage, min_iou: float) -> _Entry:
    """Find an image's errors: of its boxes if given, or else of its counts or its proposals."""
    truth = image.truth.objects
    if image.predicted is not None:
        outcomes = match_outcomes(image.predicted, image.truth, min_iou)
        panels = [
            _Panel("Truth", truth, outcomes.truth),
            _Panel("Predictions", image.predicted, outcomes.predicted),
        ]
        return _Entry(image, outcomes.errors, panels, Counter(image.predicted.labels))
    if image.counted is not None:
        true, counted = Counter(truth.labels), +Counter(image.counted)
        gaps = {"too many": (counted - true).total(), "too few": (true - counted).total()}
        return _Entry(
            image, +Counter(gaps), [_Panel("Truth", truth, ["true"] * len(truth))], counted
        )
    hits = set(recalled_by_proposals(image.proposals or Instances.empty(), truth, min_iou))
    states = ["right" if row in hits else "Miss" for row in range(len(truth))]
    errors = +Counter(Miss=len(truth) - len(hits))
    recalled = Counter(truth.labels[row] for row in hits)
    return _Entry(image, errors, [_Panel("Truth", truth, states)], recalled)


class _Pictures:
    """Reads the pixels of the truth's images from a folder."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        files = sorted(filter(is_image_file, folder.rglob("*")))
        named = {path.relative_to(folder).as_posix(): path for path in files}
        self._sources = find_sources(named) if named else []
        self._index = NameIndex((source.name for source in self._sources), names, str(folder))

    def read(self, image: EvalImage) -> Picture | None:
        try:
            picture = self._sources[self._index.position(image.truth.name)].read()
            if picture.size_wh != image.truth.size_wh:
                raise ImageError("its size is not the one that the truth states")
        except ImageError as error:
            logger.warning("the gallery has no picture of %s: %s", image.truth.name, error)
            return None
        return picture


def _write_overlays(entry: _Entry, picture: Picture | None, number: int, out: Path) -> list[str]:
    """Draw each panel's masks on the picture, and return the files' paths within `out`."""
    if picture is None:
        return []
    colours = {name: outcome.colour for name, outcome in OUTCOMES.items()}
    names = [f"{_FOLDER}/{number:03d}-{panel.title.lower()}{_SUFFIX}" for panel in entry.panels]
    for name, panel in zip(names, entry.panels, strict=True):
        overlay = draw_overlay(picture, replace(panel.objects, labels=(*panel.outcomes,)), colours)
        write_jpeg(overlay, out / name, quality=85, subsampling=0)
    return names
