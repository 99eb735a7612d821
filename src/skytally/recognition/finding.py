"""The last step's shape, which the matching and the baselines share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from skytally.cache.finite import check_vectors
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.picture import Picture
from skytally.core.progress import Progress
from skytally.imagery.hulls import Hulls
from skytally.imagery.sources import Source
from skytally.models.protocols import Reply, Vectors
from skytally.recognition.regions import Regions

SHARE_OF_PROPOSING = 0.5


@dataclass
class Scene:
    """One image. Its masks and their embeddings cost nothing unless they are asked for."""

    source: Source
    picture: Picture
    counts: Counts | None
    regions: Regions
    progress: Progress
    replies: list[Reply]
    """A finder adds what a language model says, whose tokens count even if the image fails."""
    admit: Callable[[Instances], NDArray[np.intp]] | None = None
    """Which masks take part, if not all."""
    scale: int = 1
    """Over 1 for a tile of a coarser pass."""

    @cached_property
    def masks(self) -> Instances:
        return self._proposed.select(self._admitted)

    @cached_property
    def hulls(self) -> Hulls:
        return Hulls(self.masks)

    @cached_property
    def crops(self) -> Vectors:
        """One embedding for each of `masks`, of which there must be some."""
        on_progress = self.progress.part(SHARE_OF_PROPOSING, 1)
        # Of all masks, so that the cache's entry does not depend on what is admitted.
        crops = self.regions.crops(self.source, self.picture, self._proposed, on_progress)
        check_vectors(crops, "image embedder")  # a DVC stage's come from a file, past the cache
        return crops[self._admitted]

    @cached_property
    def _proposed(self) -> Instances:
        on_progress = self.progress.part(0, SHARE_OF_PROPOSING)
        return self.regions.masks(self.source, self.picture, on_progress)

    @cached_property
    def _admitted(self) -> NDArray[np.intp]:
        return self.admit(self._proposed) if self.admit else np.arange(len(self._proposed))


Finder = Callable[[Scene], Instances]
"""Raises `ImageError` if this image failed."""
