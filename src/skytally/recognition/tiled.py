"""A scene, searched a tile at a time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.picture import Picture, Window
from skytally.core.progress import Progress
from skytally.core.results import Searched, TileStatus
from skytally.imagery.hulls import Hulls
from skytally.imagery.sources import Source
from skytally.imagery.tiling import Tile, plan_tiles
from skytally.models.protocols import Reply
from skytally.recognition.counting import Counted
from skytally.recognition.finding import Scene
from skytally.recognition.limits import Limits
from skytally.recognition.matching import Matcher
from skytally.recognition.mosaic import Mosaic
from skytally.recognition.regions import Regions

TileCounter = Callable[[Source, Tile], Counted]

logger = logging.getLogger(__name__)


@dataclass
class TiledSearch:
    """With a `counter`, each tile is counted. With `counts`, they hold for the whole scene."""

    source: Source
    limits: Limits
    matcher: Matcher
    regions: Regions
    progress: Progress
    counter: TileCounter | None
    counts: Counts | None
    replies: list[Reply]
    searched: list[Searched] = field(default_factory=list)

    def objects(self) -> Instances:
        tiles = plan_tiles(self.source.raster)
        mosaic, fits = Mosaic(self.source.raster.size_wh, len(tiles)), []
        for number, tile in enumerate(tiles):
            status: TileStatus = "outside"
            error = None
            try:
                if self.limits.reach(tile):
                    status = "empty"
                    if read := read_tile(self.source, tile):
                        found, fit = self._search(*read, self.progress.step(number, len(tiles)))
                        fits.append(fit[mosaic.add(read[1], found)])
                        status = "done"
                        logger.info("%s: tile %d of %d", self.source.name, number + 1, len(tiles))
            except ImageError as failure:
                status, error = "failed", str(failure)
            self.searched.append(Searched(tile.window, tile.scale, status, error))
        self._refuse_if_nothing_holds()
        kept = mosaic.survivors()
        if self.counts is None or not len(kept):
            return mosaic.objects(kept)
        return self._with_counts(mosaic, kept, np.concatenate(fits)[kept], self.counts)

    def _search(
        self, part: Source, tile: Tile, progress: Progress
    ) -> tuple[Instances, NDArray[np.float64]]:
        """With counts for the scene, all masks, unlabelled, and how they fit each label."""
        admit = partial(self.limits.admit, tile=tile)
        scene = Scene(
            part, part.read(), None, self.regions, progress, self.replies, admit, tile.scale
        )
        if self.counts is not None:
            if not any(self.counts.values()) or not scene.masks:
                return Instances.empty(), np.empty((0, 2, len(self.counts)))
            fit = self.matcher.fit(scene, list(self.counts))
            scores = self.matcher.scores(scene, list(self.counts))
            return replace(scene.masks, scores=fit.max(axis=1)), np.stack([fit, scores], axis=1)
        if self.counter is not None:
            counted = self.counter(part, tile)
            self.replies += [counted.reply] if counted.reply else []
            if counted.error is not None:
                raise ImageError(counted.error)
            # The counter saw all that is in the tile, so all masks must share its counts.
            found = self.matcher(replace(scene, counts=counted.counts, admit=None))
            found = found.select(admit(found))
        else:
            found = self.matcher(scene)
        return found, np.empty((len(found), 0))

    def _with_counts(
        self, mosaic: Mosaic, kept: NDArray[np.intp], fits: NDArray[np.float64], counts: Counts
    ) -> Instances:
        hulls = Hulls(mosaic.objects(kept))
        chosen = self.matcher.choose(fits[:, 0], hulls, list(counts.values()))
        scores = fits[chosen.masks, 1, chosen.labels].round(6)
        order, names = np.argsort(-scores, kind="stable"), list(counts)
        labels = tuple(names[column] for column in chosen.labels[order])
        return replace(
            mosaic.objects(kept[chosen.masks[order]]), labels=labels, scores=scores[order]
        )

    def _refuse_if_nothing_holds(self) -> None:
        failed = [one for one in self.searched if one.status == "failed"]
        if failed and not any(one.status == "done" for one in self.searched):
            raise ImageError(f"every tile with data failed. The first: {failed[0].error}")
        if failed and self.counts is not None:
            raise ImageError(
                f"its counts can't hold, since {len(failed)} tiles failed. "
                f"The first: {failed[0].error}"
            )


def read_tile(source: Source, tile: Tile) -> tuple[Source, Tile] | None:
    """Its picture, and the tile cut down to that. `None` if there is nothing for it to find."""
    picture = source.raster.read(tile.window, tile.scale)
    if picture.is_blank:
        return None
    name = f"{source.name} at {tile.window.left}, {tile.window.top}"
    if picture.valid is None:
        return Source(name, picture), tile
    columns, rows = (np.flatnonzero(picture.valid.any(axis=axis)) for axis in (0, 1))
    if (1 + max(np.ptp(columns), np.ptp(rows))) * tile.scale <= tile.least:
        return None
    # SAM2 would spend its points and its resolution on nodata too.
    (left, width), (top, height) = map(_around, (columns, rows), picture.size_wh)
    part, scale = Window(left, top, width, height), tile.scale
    corner = (tile.window.left + left * scale, tile.window.top + top * scale)
    window = Window(*corner, width * scale, height * scale).within(tile.window)
    cut = Picture(picture.pixels[part.slices], picture.valid[part.slices])
    return Source(name, cut), replace(tile, window=window)


def tiles_with_data(source: Source, tiles: Sequence[Tile]) -> Iterator[tuple[Source, Tile]]:
    for tile in tiles:
        with suppress(ImageError):  # the search itself will report it
            if read := read_tile(source, tile):
                yield read


def _around(with_data: NDArray[np.intp], side: int) -> tuple[int, int]:
    """A start and a length. No less than half of the side, since a sliver would be distorted."""
    first, last = int(with_data[0]), int(with_data[-1])
    length = max(last + 1 - first, side // 2)
    return min(max(0, (first + last + 1 - length) // 2), side - length), length
