"""How the cost of zones and of an area of interest grows: `python -m benchmarks.zones`.

No model runs. The peer is the same job with a tenth of the sheets and of the polygons.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from pyproj import Transformer
from rasterio.transform import from_origin

import skytally
from benchmarks.measuring import conclude
from skytally.core.instances import Instances
from skytally.core.results import ImageResult, Result
from skytally.imagery.areas import read_areas
from skytally.imagery.sources import find_sources
from skytally.outputs.layers import placed_images
from skytally.outputs.zones import write_zones
from skytally.recognition.limits import Limits

UTM, SIDE, PLOTS_A_SIDE = "EPSG:32633", 500, 5
SHEETS, REPEATS = 40, 3


def write_job(folder: Path, sheets: int, crs: str) -> None:
    """A row of sheets at a metre a pixel, each with a grid of plots."""
    profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint8", "crs": UTM}
    for number in range(sheets):
        grid = from_origin(500_000 + number * SIDE, 5_000_000 + SIDE, 1, 1)
        with rasterio.open(folder / f"{number}.tif", "w", **profile, transform=grid) as file:
            file.write(np.full((1, SIDE, SIDE), 90, np.uint8))
    step = SIDE / PLOTS_A_SIDE
    x, y = np.mgrid[: sheets * PLOTS_A_SIDE, :PLOTS_A_SIDE].reshape(2, -1) * step
    x, y = x + 500_000, y + 5_000_000
    move = Transformer.from_crs(UTM, crs, always_xy=True).transform
    plots = shapely.transform(shapely.box(x, y, x + step, y + step), move, interleaved=False)
    pyogrio.raw.write(
        folder / "plots.fgb", shapely.to_wkb(plots), [], [], geometry_type="Polygon", crs=crs
    )


def zones(folder: Path) -> None:
    sources = find_sources(sorted(folder.glob("*.tif")))
    images = tuple(ImageResult(name=source.name, objects=Instances.empty()) for source in sources)
    result = Result(images=images, params=skytally.load_params())
    placed = list(placed_images(result, sources))
    write_zones(read_areas(folder / "plots.fgb"), result, placed, folder / "zones.csv")


def aoi(folder: Path) -> None:
    areas = read_areas(folder / "plots.fgb")
    for source in find_sources(sorted(folder.glob("*.tif"))):
        Limits(source.raster, areas)


def cpu_seconds(job, sheets: int, crs: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        write_job(Path(folder), sheets, crs)
        times = []
        for _ in range(REPEATS):
            start = time.process_time()
            job(Path(folder))
            times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    ratios = []
    for job in (zones, aoi):
        for crs in (UTM, "EPSG:4326", "EPSG:3857"):
            tenth, whole = (cpu_seconds(job, sheets, crs) for sheets in (SHEETS // 10, SHEETS))
            ratios.append(whole / tenth)
            print(f"{job.__name__} in {crs}: {tenth:.2f} s, {whole:.2f} s, {ratios[-1]:.1f} times")
    conclude({"ten times the job takes under 15 times as long": max(ratios) < 15})


if __name__ == "__main__":
    main()
