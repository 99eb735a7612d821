"""Memory and time of `detect` on large scenes, and whether seams lose or double objects.

python -m benchmarks.scenes growth          stand-in models, on 3,000 to 30,000 pixels a side
python -m benchmarks.scenes patch IMAGE --classes "a,b"    real models
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from pycocotools import mask as coco_mask
from rasterio.windows import Window

from benchmarks.measuring import SKYTALLY, conclude, machine, run
from tests.rasters import UTM, painted, write_scene

STAND_INS = (sys.executable, "-m", "tests.stand_ins")
LAYOUT = {"tiled": True, "compress": "zstd", "sparse_ok": True, "photometric": "rgb", **UTM}
BLOCK = 256


def write_grid(path: Path, side: int) -> int:
    """A square in each block, in a place of its own. Says how many."""
    random, corners = np.random.default_rng(0), range(0, side - BLOCK, BLOCK)
    with (
        rasterio.Env(GDAL_CACHEMAX=16 << 20),
        rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint16", **LAYOUT) as file,
    ):
        for top in corners:
            for left in corners:
                block = painted((BLOCK, BLOCK), [("red", *random.integers(30, 200, 2), 24, 16)])
                values = np.moveaxis(block, 2, 0) * np.uint16(8)
                file.write(values, window=Window(left, top, BLOCK, BLOCK))
    return len(corners) ** 2


def growth(folder: Path) -> None:
    rows = []
    for side in (3000, 10_000, 30_000):
        placed = write_grid(scene := folder / f"{side}.tif", side)
        options = [
            "--classes",
            "red",
            "--set",
            "embed.min_crop=0",
            "--quiet",
            "--out",
            folder / "out",
        ]
        # The stand-ins' features are small, and would never reach the usual limit as real ones do.
        command, cache = [*STAND_INS, "detect", scene, *options], folder / f"cache-{side}"
        cost = run(command, cache, SKYTALLY_FEATURES_LIMIT="20MB")
        result = json.loads((folder / "out/objects.json").read_bytes())
        rows.append(
            (side, len(result["images"][0]["tiles"]), placed, len(result["annotations"]), cost)
        )
        del result
    print(f"{machine()[0]}\n\n| Side | Tiles | Placed | Found | Seconds | A tile | Peak GB |")
    print("|---|---|---|---|---|---|---|")
    for side, tiles, placed, count, (seconds, peak, _) in rows:
        costs = f"{seconds:.0f} | {seconds / tiles:.2f} | {peak:.3f}"
        print(f"| {side} | {tiles} | {placed} | {count} | {costs} |")
    small, middle, large = ((cost.seconds / tiles, cost.peak_gb) for _, tiles, _, _, cost in rows)
    conclude(
        {
            "every object once": all(placed == count for _, _, placed, count, _ in rows),
            "memory within 1.2x": large[1] <= 1.2 * small[1],
            "time a tile within 1.2x": large[0] <= 1.2 * middle[0],
        }
    )


def patch(folder: Path, image: Path, options: list[str], at: tuple[int, int]) -> None:
    """The image alone, and then in 16 bits in a 30,000-pixel scene that is otherwise nodata."""
    pixels = np.array(Image.open(image).convert("RGB"))
    image = write_scene(folder / "alone.tif", pixels, **UTM)
    values = np.moveaxis(pixels, 2, 0) * np.uint16(16) + 200
    profile = {"dtype": "uint16", "nodata": 0, **LAYOUT}
    with rasterio.open(folder / "scene.tif", "w", "GTiff", 30_000, 30_000, 3, **profile) as file:
        file.write(values, window=Window(*at, values.shape[2], values.shape[1]))
    costs, boxes = [], []
    for source, corner in ((image, (0, 0)), (folder / "scene.tif", at)):
        out = folder / source.stem
        costs.append(run([*SKYTALLY, "detect", source, *options, "--out", out], folder / "cache"))
        found = json.loads((out / "objects.json").read_bytes())["annotations"]
        boxes.append(np.array([one["bbox"] for one in found]) - [*corner, 0, 0])
    matches = (coco_mask.iou(*boxes, [False] * len(boxes[1])) >= 0.5).sum(axis=1)
    again, doubled = np.count_nonzero(matches), np.count_nonzero(matches > 1)
    print(f"{', '.join(machine())}\n\n| Input | Objects | Seconds | Peak GB |\n|---|---|---|---|")
    for name, found, cost in zip(("the image", "the scene"), boxes, costs, strict=True):
        print(f"| {name} | {len(found)} | {cost.seconds:.0f} | {cost.peak_gb:.2f} |")
    print(f"\n{again} of the image's objects are found again, and {doubled} twice.")
    conclude(
        {
            "90% found again": again >= 0.9 * len(matches) and len(matches) >= 15,
            "none doubled": not doubled,
            "under 4 GB": costs[1].peak_gb < 4,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("growth", "patch"))
    parser.add_argument("image", type=Path, nargs="?")
    parser.add_argument("--classes")
    parser.add_argument("--max-size", metavar="METRES")
    parser.add_argument("--at", type=int, nargs=2, default=(16_280, 16_500), metavar=("X", "Y"))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the files here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := args.keep or Path(name)).mkdir(exist_ok=True)
        if args.what == "growth":
            growth(folder)
        else:
            limit = ["--max-size", args.max_size] if args.max_size else []
            patch(folder, args.image, ["--classes", args.classes, *limit], args.at)


if __name__ == "__main__":
    main()
