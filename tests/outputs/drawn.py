"""Results whose masks a test draws, and the folders that they give."""

from dataclasses import replace

import numpy as np
import shapely

import skytally
from skytally.core.instances import Instances
from skytally.core.results import ImageResult, Result
from skytally.imagery.silhouettes import Silhouette
from skytally.imagery.sources import find_sources
from skytally.outputs.folder import write_outputs
from skytally.recognition.instruction import Instruction
from tests.rasters import UTM, painted, write_scene

SIZE = (200, 120)
ELL = shapely.box(20, 20, 70, 50) - shapely.box(50, 35, 70, 50)


def turned(shape, degrees):
    return shapely.affinity.rotate(shape, degrees)


def with_outline(outline):
    return skytally.load_params(overrides={"layers.outline": outline})


def image_of(objects, name="a.tif", **fields):
    """Each object is a label, a score and a polygon in pixels."""
    shapes = [Silhouette.of_polygon(polygon) for *_, polygon in objects]
    instances = Instances(
        np.array([shape.box for shape in shapes], float).reshape(-1, 4),
        tuple(shape.as_mask(SIZE) for shape in shapes),
        tuple(label for label, *_ in objects),
        np.array([score for _, score, _ in objects], float),
    )
    return ImageResult(name=name, size_wh=SIZE, objects=instances, **fields)


def written(folder, objects, outline, grid=UTM, pixels=None, zones=None):
    """Write a result of one image into `folder / "out"`, and return that."""
    scene = write_scene(folder / "a.tif", painted(SIZE, []) if pixels is None else pixels, **grid)
    labels = tuple(dict.fromkeys(label for label, *_ in objects))
    result = Result(
        images=(replace(image_of(objects), classes=labels),), params=with_outline(outline)
    )
    (out := folder / "out").mkdir(exist_ok=True)
    write_outputs(result, Instruction.of(classes=labels), find_sources(scene), out, out, zones)
    return out


def in_pixels(shape, grid=UTM):
    return shapely.affinity.affine_transform(shape, (~grid["transform"]).to_shapely())
