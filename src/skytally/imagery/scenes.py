"""A scene is one piece of ground: a photo, a raster, or several sheets that fit together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skytally.core.instances import Instances
from skytally.core.results import ImageResult
from skytally.imagery.sources import Source


@dataclass(frozen=True, eq=False)
class Scene:
    source: Source
    """What is searched: the one image, or the mosaic of the sheets."""
    sheets: tuple[Source, ...]

    def split(self, result: ImageResult) -> list[ImageResult]:
        """Divide the scene's result among its sheets."""
        return [result]

    def join(self, objects: Mapping[str, Instances]) -> Instances:
        """Move each sheet's objects, given by its name, into the scene's pixels."""
        return objects[self.source.name]


def find_scenes(sources: Sequence[Source]) -> list[Scene]:
    return [Scene(source, (source,)) for source in sources]
