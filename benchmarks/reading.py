"""What awkward rasters cost, each beside a peer that is the same job in its easy form.

python -m benchmarks.reading        `detect` with instant stand-in models; times are of the CPU
"""

import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measuring import conclude, machine, run
from tests.imagery.file_server import serving
from tests.rasters import (
    UTM,
    on_the_ground,
    painted,
    textured,
    write_polygons,
    write_scene,
    write_sparse,
)

DETECT = (sys.executable, "-m", "tests.stand_ins", "detect", "--classes", "red", "--quiet")
KEYS = {"AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x", "AWS_EC2_METADATA_DISABLED": "true"}


def cars(side: int, step: int) -> np.ndarray:
    corners = range(20, side - 40, step)
    return painted((side, side), [("red", x, y, 20, 12) for x in corners for y in corners])


def write_inputs(folder: Path) -> None:
    large = cars(8000, 900)
    write_scene(folder / "tiled.tif", large, tiled=True, compress="deflate", **UTM)
    write_scene(folder / "strip.tif", large, blockysize=len(large), compress="deflate", **UTM)
    write_scene(folder / "cars.tif", cars(1000, 50), **UTM)
    for side in (5000, 70_000):
        write_sparse(folder / f"{side}.tif", side, cars(1024, 200) * np.uint16(8), (1000, 1000))
    write_polygons(folder / "aoi.gpkg", [on_the_ground(1100, 1100, 1500, 1500)], UTM["crs"])
    write_scene(folder / "deep.tif", textured((8192, 8192), 200, 4000, "u2"), tiled=True, **UTM)


def cost(folder: Path, *arguments: object, **variables: str) -> tuple[float, float]:
    """CPU seconds and peak GB."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [*DETECT, *arguments, "--out", f"{scratch}/out"]
        spent = run(command, Path(scratch, "cache"), **variables)
    return spent.cpu_seconds, spent.peak_gb


def measure(folder: Path) -> None:
    # In a process of its own, since a child's peak memory starts from its parent's.
    with get_context("spawn").Pool(1) as pool:
        pool.apply(write_inputs, (folder,))
    area = ("--aoi", folder / "aoi.gpkg", "--max-size", "30")
    pairs = {
        "one strip": (cost(folder, folder / "strip.tif"), cost(folder, folder / "tiled.tif")),
        "AWS keys": (cost(folder, folder / "cars.tif", **KEYS), cost(folder, folder / "cars.tif")),
        "area of interest": tuple(cost(folder, folder / f"{n}.tif", *area) for n in (70_000, 5000)),
    }
    with serving(folder) as served:
        cost(folder, f"{served.url}/deep.tif", *area, NO_PROXY="127.0.0.1")
        share = served.bytes_sent() / (folder / "deep.tif").stat().st_size
    print(f"{machine()[0]}\n\n| Case | CPU seconds | The peer's | Ratio | Peak GB | The peer's |")
    print("|---|---|---|---|---|---|")
    for name, ((seconds, peak), (peer, peer_peak)) in pairs.items():
        times = f"{seconds:.1f} | {peer:.1f} | {seconds / peer:.2f}"
        print(f"| {name} | {times} | {peak:.2f} | {peer_peak:.2f} |")
    print(f"\nThe area of interest took {share:.0%} of the remote raster's bytes.")
    targets = {
        f"{name} within 1.5x": case[0] <= 1.5 * peer[0] for name, (case, peer) in pairs.items()
    }
    conclude(targets | {"under a quarter downloaded": share < 0.25})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name))
