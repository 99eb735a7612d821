"""Cutting the searched ground into plots, and drawing them in the order that they are checked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from shapely.geometry.base import BaseGeometry

from skytally.cache import digest
from skytally.core.errors import InputError
from skytally.core.labels import Counts
from skytally.core.picture import Window
from skytally.core.results import Estimate, Result
from skytally.imagery.scenes import Scene
from skytally.reviewing.locating import Located, Locator
from skytally.reviewing.sampling import weights_of

_SIDES_IN_OBJECTS, _SIDES, _USUAL_SIDE = (2, 4), (64, 1024), 256
_ENOUGH_PLOTS, _MOST_PLOTS = 150, 1_000_000


class Point(NamedTuple):
    """An object counts in the one plot that holds the centre of its box."""

    scene: int
    x: float
    y: float
    label: str
    zones: tuple[int, ...]

    @classmethod
    def of(cls, found: Located) -> "Point":
        return cls(found.scene, *found.centre, found.label, found.zones)


class Plot(BaseModel):
    scene: int
    window: Window
    weight: float = Field(gt=0)
    priority: float = Field(gt=0)
    model: dict[int, Counts]
    """The counts at the time of the draw, by the index of each scope that the plot meets."""


class Scope(BaseModel):
    """All that was searched, or one zone."""

    zone: str | None
    model: Counts
    plots: int
    least_weights: tuple[float, float]
    """Of its plots in which the model saw something, and of all."""


class Draw(BaseModel):
    """The content of `audit.json`. What is learned later changes none of it but the estimates."""

    format_version: Literal[1] = 1
    estimates: tuple[Estimate, ...] = ()
    seed: int
    wanted: int
    ground: str
    """A digest of the classes, the images, their searched parts and the zones."""
    labels: list[str]
    """Those that a person is asked to check. One that turns up later has no estimate."""
    is_partial: bool
    side: int = Field(gt=0)
    scopes: list[Scope] = Field(min_length=1)
    plots: list[Plot]
    """By priority. There is one more than can be checked, unless that would be more than all."""

    @property
    def checkable(self) -> int:
        return len(self.plots) - (len(self.plots) < self.scopes[0].plots)

    def key(self, index: int) -> str:
        """Names a plot in the journal, and no plot of another draw."""
        plot = self.plots[index]
        return digest(self.ground, self.seed, plot.scene, plot.window)[:16]


def counts_by_plot(
    points: Iterable[Point], side: int
) -> dict[tuple[int, int, int], dict[int, Counts]]:
    """By a plot's scene, left and top, and then by scope."""
    counts: dict[tuple[int, int, int], dict[int, Counts]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    for scene, x, y, label, zones in points:
        plot = counts[scene, int(max(0, x) // side * side), int(max(0, y) // side * side)]
        for scope in (0, *(zone + 1 for zone in zones)):
            plot[scope][label] += 1
    return counts


def searched_parts(result: Result, scenes: Sequence[Scene]) -> list[BaseGeometry]:
    """Of each scene, in its pixels."""
    from skytally.outputs.coverage import Coverage  # GDAL is slow to import

    images, parts = {image.name: image for image in result.images}, []
    for scene in scenes:
        own = [
            shapely.transform(
                Coverage(images[s.name], s.raster).searched_part(
                    shapely.box(*s.raster.extent.xyxy)
                ),
                lambda points: scene.points_to_grid(s.name, points),  # noqa: B023
            )
            for s in scene.sheets
            if images[s.name].error is None
        ]
        parts.append(shapely.union_all(own))
    return parts


def draw_plots(
    result: Result,
    objects: Sequence[Located],
    locator: Locator,
    searched: Sequence[BaseGeometry],
    seed: int,
    most: int,
) -> Draw:
    """`wanted` and `ground` are left for the caller."""
    side = _side(objects, sum(part.envelope.area for part in searched))
    model = counts_by_plot(map(Point.of, objects), side)
    totals = Counter(found.label for found in objects)
    # A rare class is to be estimated too, so each has the same weight in all.
    worth = {label: len(objects) / len(totals) / total for label, total in totals.items()}
    by_scene = defaultdict(list)
    for (scene, left, top), own in model.items():
        by_scene[scene].append((left, top, sum(worth[k] * n for k, n in own[0].items())))
    grids = [
        _grid(scene, part, by_scene[scene], side)
        for scene, part in enumerate(searched)
        if part.area or by_scene[scene]
    ]
    if not grids:
        raise InputError("nothing was searched, so there is nothing to audit; run `detect` again")
    corners, counts, around = (np.concatenate(column) for column in zip(*grids, strict=True))
    weights = weights_of(counts, around)
    priorities = weights / (1 - np.random.default_rng(seed).random(len(weights)))
    members = _members(corners, side, locator, model)
    scopes = [
        Scope(
            zone=zone,
            model=dict(sum((Counter(c.get(n, {})) for c in model.values()), Counter[str]())),
            plots=len(rows),
            least_weights=(
                weights[rows].min(where=counts[rows] > 0, initial=np.finfo(float).max),
                weights[rows].min(initial=np.finfo(float).max),
            ),
        )
        for n, (zone, rows) in enumerate(zip([None, *locator.zone_names], members, strict=True))
    ]
    drawn = np.argsort(-priorities, kind="stable")[: most + 1]
    meets = defaultdict(list)
    for scope, rows in enumerate(members):
        for row in np.intersect1d(rows, drawn).tolist():
            meets[row].append(scope)
    plots = []
    for row in drawn.tolist():
        scene, left, top = key = tuple(corners[row].tolist())
        plots.append(
            Plot(
                scene=scene,
                window=Window(left, top, side, side),
                weight=weights[row],
                priority=priorities[row],
                model={scope: dict(model.get(key, {}).get(scope, {})) for scope in meets[row]},
            )
        )
    return Draw(
        seed=seed,
        wanted=most,
        ground="",
        labels=result.labels,
        is_partial=not result.is_complete,
        side=side,
        scopes=scopes,
        plots=plots,
    )


def _side(objects: Sequence[Located], area: float) -> int:
    """Large enough for a handful of objects, and small enough to check at a glance."""
    side = _USUAL_SIDE
    if objects:
        length = np.median([max(found.box_xywh[2:]) for found in objects])
        side = np.clip(np.sqrt(area / _ENOUGH_PLOTS), *length * np.array(_SIDES_IN_OBJECTS))
    return int(max(np.clip(side, *_SIDES), np.sqrt(area / _MOST_PLOTS)))


def _grid(
    scene: int, searched: BaseGeometry, counts: Sequence[tuple[int, int, float]], side: int
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """The scene, left and top of its plots; their counts; and the mean count around each."""
    seen = np.reshape(counts, (-1, 3))
    reach = np.vstack([seen[:, :2], np.reshape(searched.bounds if searched.area else (), (-1, 2))])
    first, last = (reach.min(axis=0) // side).astype(int), (reach.max(axis=0) // side).astype(int)
    grid = np.zeros(last + 1 - first)
    grid[tuple((seen[:, :2] // side - first).astype(int).T)] = seen[:, 2]
    lefts, tops = (np.indices(grid.shape) + first[:, None, None]) * side
    shapely.prepare(searched)
    inner = shapely.box(lefts + 0.5, tops + 0.5, lefts + side - 0.5, tops + side - 0.5)
    kept = (grid > 0) | shapely.intersects(searched, inner)
    around = scipy.ndimage.uniform_filter(grid, 3, mode="constant").clip(min=0)
    corners = np.column_stack([np.full(kept.sum(), scene), lefts[kept], tops[kept]])
    return corners, grid[kept], around[kept]


def _members(
    corners: NDArray[np.intp],
    side: int,
    locator: Locator,
    model: dict[tuple[int, int, int], dict[int, Counts]],
) -> list[NDArray[np.intp]]:
    """The plots of each scope. A zone's object can have its box's centre just outside it."""
    members = [set[int]() for _ in locator.zone_names]
    for scene in np.unique(corners[:, 0]).tolist() if members else ():
        rows = np.flatnonzero(corners[:, 0] == scene)
        lefts, tops = corners[rows, 1:].T
        tree = shapely.STRtree(shapely.box(lefts, tops, lefts + side, tops + side))
        for zone, shape in locator.zones_on(scene).items():
            members[zone].update(rows[tree.query(shape, "intersects")].tolist())
        for row in rows.tolist():
            for scope in model.get(tuple(corners[row].tolist()), ()):
                if scope:
                    members[scope - 1].add(row)
    return [np.arange(len(corners)), *(np.array(sorted(rows), np.intp) for rows in members)]
