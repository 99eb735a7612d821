"""The layers' outlines, against labelled footprints and at scale.

    python -m benchmarks.outlines JOB    # a folder with images/ and truth.json, as in `jobs`
    python -m benchmarks.outlines        # no model runs: how time and memory grow

A job's images are put on a made-up grid of their `gsd_m`. An earlier result under --out is reused.
"""

import argparse
import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from PIL import Image
from rasterio.transform import from_origin

import skytally
from benchmarks.jobs import half_of
from benchmarks.measuring import conclude
from skytally.core.instances import Instances
from skytally.core.results import ImageResult, Result
from skytally.imagery.silhouettes import Silhouette, valid_polygons
from skytally.imagery.sources import find_sources
from skytally.outputs.folder import write_layers_of
from skytally.outputs.objects import read_objects

UTM, METRES_APART = "EPSG:32633", 2000
KINDS = ("pixels", "simplified", "squared", "box")
HALVES = ("tuning", "held-out", "all")
SPACING = 24


def write(result: Result, sources, kind: str, folder: Path) -> float:
    """Write the layers, and return the CPU seconds."""
    result = replace(result, params=skytally.load_params(overrides={"layers.outline": kind}))
    start = time.process_time()
    write_layers_of(result, sources, folder)
    return time.process_time() - start


def put_on_a_grid(job: Path, truth: dict, folder: Path) -> dict[str, list]:
    """Write the images as GeoTIFFs, and return each one's labels on the ground."""
    folder.mkdir(parents=True, exist_ok=True)
    labels = {}
    for number, image in enumerate(sorted(truth["images"], key=lambda image: image["file_name"])):
        grid = from_origin(500_000 + number * METRES_APART, 5_000_000, *[image["gsd_m"]] * 2)
        picture, name = Image.open(job / "images" / image["file_name"]), tiff_name(image)
        with rasterio.open(folder / name, "w", "GTiff", *picture.size, 3, UTM, grid, "uint8") as f:
            f.write(np.moveaxis(np.asarray(picture.convert("RGB")), 2, 0))
        labels[name] = [
            valid_polygons(
                shapely.MultiPolygon(
                    shapely.Polygon([grid @ tuple(xy) for xy in np.reshape(ring, (-1, 2))])
                    for ring in row["segmentation"]
                )
            )
            for row in truth["annotations"]
            if row["image_id"] == image["id"]
        ]
    return labels


def tiff_name(image: dict) -> str:
    return f"{Path(image['file_name']).stem}.tif"


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = shapely.area(shapely.intersection(first, second))
    return shared / (shapely.area(first) + shapely.area(second) - shared)


def overlaps(shapes: np.ndarray) -> int:
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    return int(((first < second) & (shared > 0)).sum())


def best_ious(labels: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    best, (own, other) = np.zeros(len(labels)), shapely.STRtree(shapes).query(labels)
    np.maximum.at(best, own, iou(labels[own], shapes[other]))
    return best


def accuracy(job: Path, out: Path) -> dict[str, bool]:
    """Labels count where a mask has an IoU of 0.5 with them. The interval resamples labels."""
    truth = json.loads((job / "truth.json").read_bytes())
    labels = put_on_a_grid(job, truth, out / "images")
    if not (out / "found/objects.json").exists():
        skytally.detect(out / "images", classes=truth["categories"][0]["name"], out=out / "found")
    result, _ = read_objects(out / "found/objects.json")
    sources, layers, seconds = find_sources(out / "images"), {}, {}
    for kind in KINDS:
        (folder := out / kind).mkdir(exist_ok=True)
        seconds[kind] = min(write(result, sources, kind, folder) for _ in range(2))
        layers[kind] = pyogrio.read_dataframe(folder / "objects.gpkg", layer="objects")
    print(
        "| Images | Outline | Objects | Found labels | Median vertices | Overlaps | Mean IoU",
        end="",
    )
    print(" | Gain (95% interval) | Time |\n" + "|---" * 9 + "|")
    targets = {}
    for half in HALVES:
        names = [tiff_name(image) for image in half_of(truth, half)["images"]]
        true = np.array([label for name in names for label in labels[name]], object)
        shapes = {k: np.array(x.geometry[x["image"].isin(names)]) for k, x in layers.items()}
        ious = {kind: 100 * best_ious(true, own) for kind, own in shapes.items()}
        is_found = ious["pixels"] >= 50
        for kind, own in shapes.items():
            gains = (ious[kind] - ious["pixels"])[is_found]
            means = np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1)
            low, high = np.percentile(means, (2.5, 97.5))
            vertices = np.median(shapely.get_num_coordinates(own))
            print(
                f"| {half} | {kind} | {len(own)} | {len(gains)} | {vertices:g} | {overlaps(own)} "
                f"| {ious[kind][is_found].mean():.1f} | {gains.mean():+.2f} ({low:+.2f} to "
                f"{high:+.2f}) | {seconds[kind] / seconds['pixels']:.1f} |"
            )
            if kind == "squared":
                targets[f"{half}: squared has a median of at most 12 vertices"] = vertices <= 12
                is_sound = shapely.is_valid(own).all() and not overlaps(own)
                targets[f"{half}: squared is valid and has no overlap"] = is_sound
                targets[f"{half}: squared's IoU is no lower than the masks'"] = gains.mean() >= 0
    return targets


def cost(kind: str, count: int) -> tuple[float, float]:
    """CPU seconds and peak MB for one scene of roofs, of which many overlap a neighbour."""
    across, random = int(np.ceil(np.sqrt(count))), np.random.default_rng(0)
    side = (across + 2) * SPACING
    roof = shapely.box(-11, -8, 11, 8) - shapely.box(3, 2, 11, 8)
    roofs = [Silhouette.of_polygon(shapely.affinity.rotate(roof, angle)) for angle in range(360)]
    places = (np.column_stack(np.divmod(np.arange(count), across)) + 1) * SPACING
    boxes, masks = [], []
    for x, y in places + random.integers(4, size=places.shape):
        shape = roofs[random.integers(len(roofs))].shifted(x, y)
        boxes.append(shape.box)
        masks.append(shape.as_mask((side, side)))
    objects = Instances(np.array(boxes, float), tuple(masks), ("roof",) * count, np.ones(count))
    image = ImageResult(name="a.tif", size_wh=(side, side), objects=objects)
    with tempfile.TemporaryDirectory() as folder:
        path, grid = Path(folder, "a.tif"), from_origin(500_000, 5_000_000, 0.5, 0.5)
        with rasterio.open(path, "w", "GTiff", side, side, 1, UTM, grid, "uint8", tiled=True) as f:
            f.write(np.full((1, side, side), 90, np.uint8))
        result = Result(images=(image,), params=skytally.load_params())
        seconds = write(result, find_sources(path), kind, Path(folder))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def growth(count: int, kinds: list[str]) -> dict[str, bool]:
    targets = {}
    for kind in kinds:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            tenth, whole = pool.map(cost, [kind] * 2, (count // 10, count))
        print(f"{kind}: {tenth[0]:.1f} s, {tenth[1]:.0f} MB; {whole[0]:.1f} s, {whole[1]:.0f} MB")
        targets[f"{kind}: ten times the objects cost under 15 times as much"] = (
            np.divide(whole, tenth).max() < 15
        )
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/outlines"))
    parser.add_argument("--objects", type=int, default=100_000)
    parser.add_argument("--outline", action="append", choices=KINDS, help="time only these")
    args = parser.parse_args()
    if args.job:
        conclude(accuracy(args.job, args.out))
    conclude(growth(args.objects, args.outline or list(KINDS)))


if __name__ == "__main__":
    main()
