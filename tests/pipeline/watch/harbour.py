"""A harbour of coloured squares, flown night after night. Ships are blue, and cars red."""

import contextlib
import csv
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from pyogrio.raw import write
from rasterio.transform import from_origin

from skytally.params import load_params, save_params
from skytally.pipeline import layout, run_stage
from skytally.pipeline.sync import Mirror
from skytally.pipeline.watch.night import Night
from skytally.pipeline.watch.report import write_night
from tests.rasters import UTM, painted, write_scene

WEST, NORTH = 600_000, 5_000_000
SETTINGS = {"instruction.classes": ["ship", "car"], "zones.path": "data/basins.gpkg"}


def ground(north, south, cars=1):
    """200 x 120 pixels, with this many ships in each basin."""
    rows = (("blue", 10, north), ("blue", 80, south), ("red", 35, cars))
    squares = [(colour, 8 + 30 * n, y, 12, 10) for colour, y, count in rows for n in range(count)]
    return painted((200, 120), squares)


def fly(path, pixels, left=0, right=200, metres=0.5):
    path.parent.mkdir(parents=True, exist_ok=True)
    place = UTM | {"transform": from_origin(WEST + left / 2, NORTH, metres, metres)}
    write_scene(path, pixels[:, left:right], **place)
    return path


def write_basins(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    basins = [shapely.box(WEST, NORTH - low, WEST + 100, NORTH - low + 30) for low in (30, 60)]
    names = [np.array(["North basin", "South basin"], object)]
    layer = {"geometry_type": "Polygon", "crs": UTM["crs"], "driver": "GPKG"}
    write(path, shapely.to_wkb(basins), names, ["name"], **layer)


def read_table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@dataclass
class Harbour:
    home: Path
    settings: dict = field(default_factory=lambda: dict(SETTINGS))

    def __post_init__(self):
        write_basins(self.home / "project/data/basins.gpkg")
        self.source, self.root = self.home / "drop", self.home / "workspace"

    def begin(self, finder=None, relearn=False):
        params = load_params(overrides={"precision": "fp32", **self.settings})
        mirror = Mirror(str(self.source), self.root, params, self.home / "project")
        return Night(mirror, params, self.home / "watch", finder, relearn)

    def night(self, **options):
        """As a flow runs one, but with the stages in this process."""
        night = self.begin(**options)
        if night.batch.images:
            save_params(night.params, self.root / layout.PARAMS)
            shutil.rmtree(self.root / layout.RESULTS, ignore_errors=True)
            with contextlib.chdir(self.root):
                for stage in ("check", "count", "learn", "propose", "embed", "match"):
                    run_stage(stage)
        night.tally()
        write_night(night, "night", self.root / layout.NIGHT)
        night.close(None, None)
        return night

    def series(self, label="ship"):
        """By day of the month and zone: the count, with its status unless that is `ok`."""
        rows = read_table(self.root / layout.NIGHT / "artifacts/series.csv")
        return {
            (int(row["date"][-2:]), row["zone"].partition(" ")[0]): (
                f"{row['count']} {row['status']}".removesuffix(" ok").strip()
            )
            for row in rows
            if row["label"] == label
        }
