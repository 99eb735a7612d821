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
from skytally.evaluation.images import Scene
from skytally.evaluation.pairing import ERRORS, box_outcomes, proposed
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
    scene: Scene
    errors: Counter[str]
    panels: list[_Panel]
    answered: Counter[str]
    """By class: how many were found, counted or proposed."""


def write_gallery(
    scenes: Sequence[Scene], params: EvaluateParams, images: Path | None, path: Path
) -> None:
    """Without `images`, the boxes are drawn on grey."""
    entries = [entry for scene in scenes if (entry := _judged(scene, params.iou)).errors]
    worst = sorted(entries, key=lambda entry: -entry.errors.total())[: params.gallery]
    pictures = _Pictures(images, [scene.truth.name for scene in scenes]) if images else None
    overlays = [
        _write_overlays(entry, pictures.of(entry.scene) if pictures else None, number, path.parent)
        for number, entry in enumerate(worst, 1)
    ]
    used = {outcome for entry in worst for panel in entry.panels for outcome in panel.outcomes}
    page = render(
        "evaluation/gallery.html.jinja",
        entries=worst,
        overlays=overlays,
        faulty=len(entries),
        scenes=scenes,
        outcomes={name: outcome for name, outcome in OUTCOMES.items() if name in used},
        largest_first=largest_first,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _judged(scene: Scene, least: float) -> _Entry:
    """By its boxes if there are any, or else by its counts, or else by its proposals."""
    truth = scene.truth.objects
    if scene.found is not None:
        outcomes = box_outcomes(scene.found, scene.truth, least)
        kinds = Counter(outcomes.found + [one for one in outcomes.truth if one == "Miss"])
        panels = [
            _Panel("Truth", truth, outcomes.truth),
            _Panel("Predictions", scene.found, outcomes.found),
        ]
        errors = +Counter({kind: kinds[kind] for kind in ERRORS})
        return _Entry(scene, errors, panels, Counter(scene.found.labels))
    if scene.counted is not None:
        true, counted = Counter(truth.labels), +Counter(scene.counted)
        gaps = {"too many": (counted - true).total(), "too few": (true - counted).total()}
        return _Entry(
            scene, +Counter(gaps), [_Panel("Truth", truth, ["true"] * len(truth))], counted
        )
    hits = set(proposed(scene.proposals or Instances.empty(), truth, least))
    states = ["right" if row in hits else "Miss" for row in range(len(truth))]
    errors = +Counter(Miss=len(truth) - len(hits))
    answered = Counter(truth.labels[row] for row in hits)
    return _Entry(scene, errors, [_Panel("Truth", truth, states)], answered)


class _Pictures:
    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        files = sorted(filter(is_image_file, folder.rglob("*")))
        named = {path.relative_to(folder).as_posix(): path for path in files}
        self._sources = find_sources(named) if named else []
        self._index = NameIndex((source.name for source in self._sources), names, str(folder))

    def of(self, scene: Scene) -> Picture | None:
        try:
            picture = self._sources[self._index.position(scene.truth.name)].read()
            if picture.size_wh != scene.truth.size_wh:
                raise ImageError("its size is not the one that the truth states")
        except ImageError as error:
            logger.warning("the gallery has no picture of %s: %s", scene.truth.name, error)
            return None
        return picture


def _write_overlays(entry: _Entry, picture: Picture | None, number: int, out: Path) -> list[str]:
    if picture is None:
        return []
    colours = {name: outcome.colour for name, outcome in OUTCOMES.items()}
    names = [f"{_FOLDER}/{number:03d}-{panel.title.lower()}{_SUFFIX}" for panel in entry.panels]
    for name, panel in zip(names, entry.panels, strict=True):
        overlay = draw_overlay(picture, replace(panel.objects, labels=(*panel.outcomes,)), colours)
        write_jpeg(overlay, out / name, quality=85, subsampling=0)
    return names
