"""Plain `skytally detect --classes NAME` on each of a folder of jobs, scored against its labels.

A job is a folder with `images/` and `truth.json`, a COCO file of one class. A job whose result is
already under --out is scored without running again.
"""

import argparse
import json
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import rasterio
from PIL import Image, ImageEnhance
from pycocotools import mask as coco_mask

import skytally
from benchmarks.measuring import SKYTALLY, run
from skytally.evaluation.scores import THRESHOLDS

SHIFT, CONTRAST = 3, 0.9
PEERS = {
    "owl-vit": (
        "baseline.method=detector",
        "baseline.model=google/owlvit-base-patch32",
        "baseline.threshold=0.01",
        "scene.tile_size=768",
    )
}

Coco = dict[str, Any]


class Row(NamedTuple):
    labelled: int
    found: int
    box_f1: float | None
    interval: tuple[float, float] | None
    cpu_seconds: float
    peak_gb: float
    again: float | None

    @property
    def count_error(self) -> float:
        return self.found / self.labelled - 1


def half_of(truth: Coco, half: str) -> Coco:
    """By file name, even positions are for tuning. A single image is held out."""
    images = sorted(truth["images"], key=lambda image: image["file_name"])
    tuning = images[::2] if len(images) > 1 else []
    if half != "all":
        images = [image for image in images if (image in tuning) == (half == "tuning")]
    ids = {image["id"] for image in images}
    annotations = [row for row in truth["annotations"] if row["image_id"] in ids]
    return truth | {"images": images, "annotations": annotations}


def write_shifted(image: Path, folder: Path) -> Path:
    """Cut off the first rows and columns, and lower the contrast. A raster keeps its place."""
    picture = Image.open(image).convert("RGB")
    picture = ImageEnhance.Contrast(picture.crop((SHIFT, SHIFT, *picture.size))).enhance(CONTRAST)
    with warnings.catch_warnings(action="ignore"), rasterio.open(image) as file:
        crs, transform = file.crs, file.transform @ rasterio.Affine.translation(SHIFT, SHIFT)
    path = folder / f"{image.stem}.{'tif' if crs else 'png'}"
    if crs:
        with rasterio.open(path, "w", "GTiff", *picture.size, 3, crs, transform, "uint8") as file:
            file.write(np.moveaxis(np.asarray(picture), 2, 0))
    else:
        picture.save(path)
    return path


def detect(
    images: list[Path], name: str, out: Path, args: argparse.Namespace, shifted: bool = False
) -> dict[str, Any]:
    """Run unless `out` has the result. Return what the run cost."""
    settings = [*PEERS.get(args.peer, ()), *args.set]
    asked = [name, settings, args.source and str(args.source), [image.name for image in images]]
    record = out.with_suffix(".cost.json")
    if not record.exists():
        with tempfile.TemporaryDirectory() as work:
            if shifted:
                images = [write_shifted(image, Path(work)) for image in images]
            command = [*SKYTALLY, "detect", *images, "--classes", name, "--out", out]
            source = {"PYTHONPATH": str(args.source.resolve() / "src")} if args.source else {}
            options = [f"--set={setting}" for setting in settings]
            cost = run([*command, *options], args.cache or Path(work, "cache"), **source)
        record.write_text(json.dumps({"asked": asked, **cost._asdict()}))
    stored: dict[str, Any] = json.loads(record.read_bytes())
    if stored["asked"] != asked:
        raise SystemExit(f"{out}: was run with other images or options; give another --out")
    return stored


def objects_of(coco: Coco, threshold: float = 0) -> dict[str, np.ndarray]:
    """Each image's boxes, by its stem."""
    boxes = defaultdict(list)
    for row in coco["annotations"]:
        if not threshold or row["score"] >= threshold:
            boxes[row["image_id"]].append(row["bbox"])
    return {
        Path(image["file_name"]).stem: np.array(boxes[image["id"]], float).reshape(-1, 4)
        for image in coco["images"]
    }


def best_for_counts(truth: Coco, found: Coco) -> float:
    """Points have no box F1, so this is the threshold with the least count error by image."""
    true = objects_of(truth)

    def error(threshold: float) -> int:
        return sum(abs(len(b) - len(true[n])) for n, b in objects_of(found, threshold).items())

    return float(min(THRESHOLDS, key=error))


def share_again(first: dict[str, np.ndarray], shifted: dict[str, np.ndarray]) -> float | None:
    again = []
    for stem, boxes in first.items():
        moved = shifted[stem] + [SHIFT, SHIFT, 0, 0]
        ious = np.reshape(coco_mask.iou(boxes, moved, [0] * len(moved)), (len(boxes), len(moved)))
        again += (ious >= 0.5).any(axis=1).tolist()
    return fmean(again) if again else None


def score(job: Path, args: argparse.Namespace) -> Row | None:
    """`None` if the job has no object in this half."""
    truth = half_of(json.loads((job / "truth.json").read_bytes()), args.half)
    if not truth["annotations"]:
        return None
    (out := args.out / job.name).mkdir(parents=True, exist_ok=True)
    images = [job / "images" / image["file_name"] for image in truth["images"]]
    true_name = truth["categories"][0]["name"]
    name = args.name or true_name
    cost = detect(images, name, out / "found", args)
    found = json.loads((objects := out / "found/objects.json").read_bytes())
    box_f1 = interval = again = None
    if "point" in truth["annotations"][0]:
        threshold = best_for_counts(truth, found) if args.peer else 0
    else:
        (out / "truth.json").write_text(json.dumps(truth))
        mapping = {category["name"]: true_name for category in found["categories"]}
        scores = skytally.evaluate(out / "truth.json", predictions=objects, mapping=mapping)
        box_f1, threshold = scores.metrics["box_f1"], scores.threshold or 0
        interval = scores.intervals.get("all", {}).get("box_f1")
    boxes = objects_of(found, threshold)
    if args.shifted:
        detect(images, name, out / "shifted", args, shifted=True)
        moved = json.loads((out / "shifted/objects.json").read_bytes())
        again = share_again(boxes, objects_of(moved, threshold))
    counts = len(truth["annotations"]), sum(map(len, boxes.values()))
    return Row(*counts, box_f1, interval, cost["cpu_seconds"], cost["peak_gb"], again)


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _mean(values: list[float | None], form: str) -> str:
    defined = [value for value in values if value is not None]
    return format(fmean(defined), form) if defined else ""


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="of jobs")
    add("jobs", nargs="*", help="their names (default: all)")
    add("--half", choices=("tuning", "held-out", "all"), default="all")
    add("--name", help="ask for this in place of the job's class")
    add("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
    add("--peer", choices=PEERS, help="run this detector instead, at its best threshold")
    add("--source", type=Path, metavar="DIR", help="run the SkyTally of another checkout")
    add("--shifted", action="store_true", help="also run moved images with less contrast")
    add("--cache", type=Path, metavar="DIR", help="(default: an empty one for each run)")
    add("--out", type=Path, default=Path("out/jobs"))
    args = parser.parse_intermixed_args(argv)
    known = sorted(path.parent.name for path in args.folder.glob("*/truth.json"))
    if not known or set(args.jobs) - set(known):
        parser.error(f"{args.folder}: has these jobs: {', '.join(known) or 'none'}")
    if args.source and not (args.source / "src/skytally").is_dir():
        parser.error(f"{args.source}: has no src/skytally; name the root of a checkout")

    def print_row(*cells: object) -> None:
        shown = cells if args.shifted else cells[:-1]
        print(f"| {' | '.join(map(str, shown))} |", flush=True)

    costs = "CPU seconds", "Peak GB"
    print_row("Job", "Labelled", "Found", "Count error", "Box F1", *costs, "Found again")
    print_row(*["---"] * 8)
    rows = []
    for job in args.jobs or known:
        if row := score(args.folder / job, args):
            rows.append(row)
            ends = " ({:.0f} to {:.0f})".format(*row.interval) if row.interval else ""
            print_row(
                *(job, row.labelled, row.found, f"{row.count_error:+.0%}"),
                _cell(row.box_f1, ".1f") + ends,
                *(f"{row.cpu_seconds:.0f}", f"{row.peak_gb:.1f}", _cell(row.again, ".0%")),
            )
    print_row(
        *("Mean", "", "", _mean([abs(row.count_error) for row in rows], ".0%")),
        _mean([row.box_f1 for row in rows], ".1f"),
        _mean([row.cpu_seconds for row in rows], ".0f"),
        _mean([row.peak_gb for row in rows], ".1f"),
        _mean([row.again for row in rows], ".0%"),
    )


if __name__ == "__main__":
    main()
