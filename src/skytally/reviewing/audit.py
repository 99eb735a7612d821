"""Estimates from a draw's checked plots: as a person corrected them, or as labels have them."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pydantic import ValidationError

from skytally.cache import digest
from skytally.core.errors import ImageError, InputError
from skytally.core.files import read_json, replacing
from skytally.core.results import Estimate, Result
from skytally.datasets.coco import json_unless_vectors, parse_coco, with_points_as_boxes
from skytally.datasets.names import NameIndex
from skytally.imagery.scenes import find_scenes
from skytally.imagery.silhouettes import Silhouette, hold_centres
from skytally.imagery.sources import Source
from skytally.outputs.journal import Journal, marks_in
from skytally.outputs.source_list import read_source_list
from skytally.recognition.marks import Marking
from skytally.recognition.vocabulary import class_named
from skytally.reviewing import sampling
from skytally.reviewing.locating import Located, Locator
from skytally.reviewing.plots import Draw, Point, counts_by_plot, draw_plots, searched_parts
from skytally.reviewing.stored import Stored

if TYPE_CHECKING:
    from skytally.imagery.areas import Areas

AUDIT = "audit.json"
USUAL_PLOTS, MOST_PLOTS = 60, 2000
_FEWEST_PLOTS = 10

logger = logging.getLogger(__name__)


class Audit:
    """A draw, of which the first `checked` plots hold these true objects."""

    def __init__(self, draw: Draw, checked: int, truth: Iterable[Point]) -> None:
        self.draw, self.checked = draw, checked
        counts = counts_by_plot(truth, draw.side)
        self._true = [
            counts.get((plot.scene, *plot.window[:2]), {}) for plot in draw.plots[:checked]
        ]

    @classmethod
    def by_a_person(cls, draw: Draw, journal: Journal, objects: Iterable[Located]) -> "Audit":
        """Only marked objects count, so what a finder finds there later changes nothing.

        Plots count in the order of the draw: one that is skipped, perhaps as too hard, stops them.
        """
        plots, keys = range(draw.checkable), {action.checks for action in journal.standing}
        checked = next((index for index in plots if draw.key(index) not in keys), len(plots))
        return cls(draw, checked, (Point.of(x) for x in objects if x.is_marked))

    @property
    def estimates(self) -> tuple[Estimate, ...]:
        scopes = (n for n, scope in enumerate(self.draw.scopes) if scope.plots)
        return tuple(self.estimate(label, scope) for scope in scopes for label in self.draw.labels)

    def estimate(self, label: str, scope: int = 0, checked: int | None = None) -> Estimate:
        checked = self.checked if checked is None else checked
        whole, threshold = self.draw.scopes[scope], self._threshold(checked)
        true, errors, weights = self.columns(label, scope, checked)
        seen, odds = int(true.sum()), sampling.chances(weights, threshold)
        plots = len(true), whole.plots, self.draw.is_partial
        if len(true) == whole.plots:
            return Estimate(whole.zone, label, seen, seen, seen, *plots)
        total = max(seen, whole.model.get(label, 0) + float(errors @ (1 / odds)))
        if len(true) < _FEWEST_PLOTS:
            return Estimate(whole.zone, label, round(total, 1), None, None, *plots)
        least = sampling.chances(np.array(whole.least_weights), threshold)
        under, over = sampling.margins(true, errors, odds, (least[0], least[1]))
        low = max(seen, math.floor(total - under))
        high = max(low + 1, math.ceil(total + over))
        return Estimate(whole.zone, label, round(total, 1), low, high, *plots)

    def plots_for(self, label: str, share: float) -> int | None:
        """About how many more plots bring the interval within this share of the estimate.

        `None` while there is no interval, and if it would take more than can be checked.
        """
        _, _, total, low, high, *_ = self.estimate(label)
        if low is None or high is None:
            return None
        if (wanted := 2 * share * total) >= high - low:
            return 0
        _, errors, weights = self.columns(label, 0, self.checked)
        odds = sampling.chances(weights, self._threshold(self.checked))
        least = np.array(self.draw.scopes[0].least_weights[1:])

        def spread(plots: int) -> float:
            threshold = self._threshold(plots)
            unseen = 1 / sampling.chances(least, threshold)[0] - 1
            return math.hypot(
                sampling.spread(errors, odds, sampling.chances(weights, threshold)), unseen
            )

        limit = spread(self.checked) * wanted / (high - low)
        later = range(self.checked + 1, self.draw.checkable + 1)
        return next((plots - self.checked for plots in later if spread(plots) <= limit), None)

    def _threshold(self, checked: int) -> float:
        return self.draw.plots[checked].priority if checked < len(self.draw.plots) else 0

    def columns(self, label: str, scope: int, checked: int) -> sampling.Floats:
        """The true count, the error and the weight of each checked plot of a scope."""
        rows = [
            (count := true.get(scope, {}).get(label, 0), count - model.get(label, 0), plot.weight)
            for plot, true in zip(self.draw.plots[:checked], self._true, strict=False)
            if (model := plot.model.get(scope)) is not None
        ]
        return np.reshape(rows, (-1, 3)).astype(float).T


def check_draw(plots: int | None, seed: int | None, most: float = MOST_PLOTS) -> None:
    if plots is not None and not 1 <= plots <= most:
        raise InputError(f"{plots} plots can't be drawn; ask for 1 to {MOST_PLOTS}")
    if seed is not None and seed < 0:
        raise InputError(f"{seed} can't be a seed; give a whole number from 0 up")


def ground_of(result: Result, zones: "Areas | None", folder: Path) -> str:
    """An audit holds while these stay the same, whatever the model then finds."""
    fingerprints = read_source_list(folder).fingerprints or {}
    images = [
        (
            x.name,
            x.area_wkt,
            [t.status for t in x.tiles],
            (f := fingerprints.get(x.name)) and f.sha256,
        )
        for x in result.images
    ]
    return digest(result.images[0].classes, images, zones and zones.as_record())


def read_draw(result: Result, zones: "Areas | None", folder: Path) -> Draw | None:
    """`None` if there is none, or if it is of other ground."""
    if not (path := folder / AUDIT).exists():
        return None
    try:
        draw = Draw.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged, or from a later SkyTally; upgrade, or move it away"
        ) from error
    return draw if draw.ground == ground_of(result, zones, folder) else None


def write_draw(draw: Draw, folder: Path) -> None:
    with replacing(folder / AUDIT) as partial:
        partial.write_text(draw.model_dump_json() + "\n", encoding="utf-8")


def audited(
    result: Result, sources: Sequence[Source], zones: "Areas | None", folder: Path
) -> tuple[Estimate, ...]:
    """The estimates of the folder's audit, for its result with all marks applied."""
    own = read_source_list(folder).areas(folder)
    if (draw := read_draw(result, own, folder)) is None:
        estimates = result.estimates
    else:
        objects = Locator(find_scenes(sources), own).locate(result)
        audit = Audit.by_a_person(draw, Journal(folder, result, sources), objects)
        estimates = audit.estimates if audit.checked else ()
    are_same = (own and own.as_record()) == (zones and zones.as_record())
    return tuple(estimate for estimate in estimates if are_same or estimate.zone is None)


def audit_against(
    stored: Stored, truth: Path, plots: int | None, seed: int | None
) -> tuple[Estimate, ...]:
    check_draw(plots, seed, math.inf)
    scenes = [plan.scene for plan in stored.plans]
    marks = marks_in(stored.folder, stored.result, stored.sources)
    result, locator = Marking(stored.unmarked, scenes).applied(marks), Locator(scenes, stored.zones)
    searched = searched_parts(result, scenes)
    points = _true_points(truth, stored, locator)
    # A nodata speck may lie under an object, so only the searched part's outline counts.
    outlines = [
        shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(part))))
        for part in searched
    ]
    areas = [plan.limits.area if plan.limits else None for plan in stored.plans]
    inside = [
        point
        for point in points
        if all(
            area is None or hold_centres(area, np.array([point[1:3]]))[0]
            for area in (outlines[point.scene], areas[point.scene])
        )
    ]
    draw = draw_plots(
        result, locator.locate(result), locator, searched, seed or 0, plots or USUAL_PLOTS
    )
    return Audit(draw, draw.checkable, inside).estimates


def _true_points(path: Path, stored: Stored, locator: Locator) -> Iterator[Point]:
    labels = stored.unmarked.labels
    done = [image for image in stored.result.images if image.error is None and not image.is_outside]
    if (content := json_unless_vectors(path)) is None:
        from skytally.datasets.vector_labels import read_drawn  # GDAL and PROJ are slow to import

        sources = [source for source in stored.sources if source.name in {x.name for x in done}]
        truth = read_drawn(path, sources, labels, {x.name: x.scene for x in done if x.scene})
    else:
        truth = parse_coco(with_points_as_boxes(content), path)
    classes = {name: class_named(name, labels) for name in truth.classes.values()}
    if len(classes) == len(labels) == 1 and not any(classes.values()):
        logger.warning("%s: its %r is taken for %r", path, *classes, *labels)
        classes = dict.fromkeys(classes, labels[0])
    if missing := [label for label in labels if label not in classes.values()]:
        raise InputError(f"{path}: has no class {missing[0]!r}; label that too, or rename one")
    index = NameIndex([x.name for x in truth.images], [x.name for x in done], str(path))
    for image in done:
        try:
            labelled = truth.images[index.position(image.name)]
        except ImageError as error:
            raise InputError(f"{image.name}: {error}") from error
        if labelled.size_wh != image.size_wh:
            raise InputError(f"{path}: gives another size for {image.name}; label that very image")
        scene, objects = locator.scenes[number := locator.number_of[image.name]], labelled.objects
        near = objects.boxes_xywh[:, :2].clip(0, image.size_wh)
        far = (objects.boxes_xywh[:, :2] + objects.boxes_xywh[:, 2:]).clip(0, image.size_wh)
        centres = centroids = ((near + far) / 2).clip(max=np.subtract(image.size_wh, 0.5))
        if objects.masks and locator.zones_on(number):
            centroids = np.array([Silhouette.of(objects, i).centroid for i in range(len(objects))])
        zones = locator.zones_at(number, scene.points_to_grid(image.name, centroids))
        for (x, y), name, own in zip(
            scene.points_to_grid(image.name, centres).tolist(), objects.labels, zones, strict=True
        ):
            if label := classes[name]:
                yield Point(number, x, y, label, own)
