"""A scene, searched a tile at a time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from skytally.errors import ImageError
from skytally.imagery.picture import Picture
from skytally.imagery.sources import Source
from skytally.imagery.tiling import Tile, plan_tiles
from skytally.instances import Instances
from skytally.labels import Counts
from skytally.models.protocols import Reply
from skytally.progress import Progress
from skytally.recognition.counting import Counted
from skytally.recognition.finding import Scene
from skytally.recognition.limits import Limits
from skytally.recognition.matching import Matcher
from skytally.recognition.mosaic import Mosaic
from skytally.recognition.regions import Regions
from skytally.results import Searched, TileStatus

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
                    if part := read_tile(self.source, tile):
                        found, fit = self._search(
                            part, tile, self.progress.step(number, len(tiles))
                        )
                        fits.append(fit[mosaic.add(tile, found)])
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
        scene = Scene(part, part.read(), None, self.regions, progress, self.replies, admit)
        if self.counts is not None:
            if not any(self.counts.values()) or not scene.masks:
                return Instances.empty(), np.empty((0, 2, len(self.counts)))
            fit = self.matcher.fit(scene.masks, scene.crops, list(self.counts))
            scores = self.matcher.scores(scene.crops, list(self.counts))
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
        chosen = self.matcher.choose(fits[:, 0], mosaic.objects(kept), list(counts.values()))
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


def read_tile(source: Source, tile: Tile) -> Source | None:
    """`None` if there is nothing in it for its pass to find."""
    picture = source.raster.read(tile.window, tile.scale)
    if picture.is_blank or _span_of_data(picture) * tile.scale <= tile.least:
        return None
    return Source(f"{source.name} at {tile.window.left}, {tile.window.top}", picture)


def tiles_with_data(source: Source, tiles: Sequence[Tile]) -> Iterator[tuple[Source, Tile]]:
    for tile in tiles:
        try:
            if part := read_tile(source, tile):
                yield part, tile
        except ImageError:
            continue  # the search itself will report it


def _span_of_data(picture: Picture) -> int:
    if picture.valid is None:
        return max(picture.size_wh)
    return 1 + max(int(np.ptp(np.flatnonzero(picture.valid.any(axis=axis)))) for axis in (0, 1))
