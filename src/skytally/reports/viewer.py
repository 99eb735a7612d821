"""The scripts and the data behind the report's map and gallery."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import shapely

from skytally.datasets.source_list import read_source_list
from skytally.files import replacing
from skytally.imagery.silhouettes import Silhouette
from skytally.instances import Instances
from skytally.results import Result

FOLDER = "report-files"
_OWN_SCRIPTS = ("report-map.js", "report-review.js")
_TOLERANCE = 0.75


def write_viewer(
    result: Result, pyramids: Sequence[Any], colours: Mapping[str, str], folder: Path
) -> None:
    """The data is a script, because a page that is opened from disk can't fetch a file."""
    for script in (_bokeh(), *map(Path(__file__).with_name, _OWN_SCRIPTS)):
        with replacing(folder / FOLDER / script.name) as partial:
            shutil.copyfile(script, partial)
    images = [
        {"name": image.name, "size": image.size_wh, "gaps": image.gaps, **pyramid}
        if pyramid
        else None
        for image, pyramid in zip(result.images, pyramids, strict=True)
    ]
    numbers = {label: number for number, label in enumerate(colours)}
    head = {
        "images": images,
        "labels": list(colours),
        "colours": list(colours.values()),
        "corrections": [asdict(correction) for correction in result.corrections],
        # A saved correction names its pixels, so that it is never applied to others.
        "fingerprints": read_source_list(folder).model_dump(mode="json")["fingerprints"] or {},
    }
    with replacing(folder / FOLDER / "objects.js") as partial, partial.open("w") as file:
        file.write(f"const RESULT = {json.dumps(head)};\nRESULT.objects = [\n")
        for number, image in enumerate(result.images):
            for label, *rest in _objects(image.objects) if image.objects and images[number] else ():
                file.write(
                    json.dumps([number, numbers[label], *rest], separators=(",", ":")) + ",\n"
                )
        file.write("];\n")


def _objects(objects: Instances) -> Iterator[tuple[str, float, list[float], list[Any]]]:
    for index, label in enumerate(objects.labels):
        shape = Silhouette.of(objects, index)
        outline = shape.polygon().simplify(max(_TOLERANCE, max(shape.box[2:]) / 400))
        corner = objects.boxes_xywh[index, :2].round()
        rings = [
            (shapely.get_coordinates(part.exterior) - corner).astype(int).ravel().tolist()
            for part in shapely.get_parts(outline)
        ]
        yield label, float(objects.scores[index]), objects.boxes_xywh[index].tolist(), rings


def _bokeh() -> Path:
    """Its JavaScript is all that is needed of it."""
    return Path(str(distribution("bokeh").locate_file("bokeh/server/static/js/bokeh.min.js")))
