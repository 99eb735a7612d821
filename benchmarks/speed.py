"""SkyTally beside Meta's generator, with the same SAM2 weights and empty caches.

python -m benchmarks.speed IMAGE...                  `skytally propose`, as whole commands
python -m benchmarks.speed SCENE --finder RESULT     the sweep of one view, without start-up
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from pycocotools import mask as coco_mask
from rasterio.windows import Window

import skytally
from benchmarks.measuring import SKYTALLY, conclude, machine, run
from skytally.imagery.sources import find_sources
from skytally.recognition.finder import read_finder

SIDE = 1024
DEFAULT, FAST, PAPER = "propose", "propose --profile fast", "propose --method paper"
RUNS = {DEFAULT: (), FAST: ("--profile", "fast"), PAPER: ("--method", "paper")}


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    masks: int


def best_overlaps(reference: Path, ours: Path) -> np.ndarray:
    """For each of the reference's masks, its highest IoU with one of ours."""
    theirs, found = json.loads(reference.read_bytes()), json.loads(ours.read_bytes())
    best = []
    for name, entry in theirs.items():
        masks = found[name]["segmentations"]
        for mask in entry["segmentations"]:
            best.append(np.max(coco_mask.iou([mask], masks, [0] * len(masks)), initial=0))
    return np.array(best)


def compare_proposals(images: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        checkpoint, reference = work / "tiny.pt", work / "meta.json"
        run([sys.executable, "-m", "benchmarks.meta_checkpoint", checkpoint], work)
        peer = [sys.executable, "-m", "benchmarks.meta_generator", checkpoint, reference, *images]
        costs, outputs = {"meta": run(peer, work)}, {"meta": reference}
        for name, options in RUNS.items():
            outputs[name], cache = work / f"{name}.json", work / f"{name}-cache"
            propose = [*SKYTALLY, "propose", *images, *options, "--out", outputs[name]]
            costs[name] = run(propose, cache)
        overlaps = {name: best_overlaps(reference, path) for name, path in outputs.items()}
        masks = {
            name: sum(len(entry["scores"]) for entry in json.loads(path.read_bytes()).values())
            for name, path in outputs.items()
        }

    description, precision = machine()
    print(f"{description}; default precision {precision}; {len(images)} image(s)\n")
    print("| Command | Seconds | Speed-up | Peak GB | Masks | Meta's found at IoU 0.5 | 0.9 |")
    print("|---|---|---|---|---|---|---|")
    speed_ups = {name: costs["meta"].seconds / cost.seconds for name, cost in costs.items()}
    for name, cost in costs.items():
        loose, tight = ((overlaps[name] >= iou).mean() for iou in (0.5, 0.9))
        print(
            f"| {name} | {cost.seconds:.0f} | {speed_ups[name]:.1f}x | {cost.peak_gb:.1f} "
            f"| {masks[name]} | {loose:.1%} | {tight:.1%} |"
        )
    needed = 10 if precision == "bf16" else 7
    conclude(
        {
            f"propose at least {needed}x faster": speed_ups[DEFAULT] >= needed,
            f"fast at least {2 * needed}x faster": speed_ups[FAST] >= 2 * needed,
            "the default finds 95% at IoU 0.5": (overlaps[DEFAULT] >= 0.5).mean() >= 0.95,
            "paper finds 97% at IoU 0.9": (overlaps[PAPER] >= 0.9).mean() >= 0.97,
        }
    )


def cut_view(scene: Path, corner: tuple[int, int], path: Path) -> Path:
    """It keeps its place on the ground, from which the finder takes its zoom."""
    window = Window(*corner, SIDE, SIDE)
    with rasterio.open(scene) as file:
        if min(corner) < 0 or corner[0] + SIDE > file.width or corner[1] + SIDE > file.height:
            raise SystemExit(f"{scene}: has no {SIDE} pixels a side at {corner}; change --at")
        cut = {"width": SIDE, "height": SIDE, "transform": file.window_transform(window)}
        with rasterio.open(path, "w", **file.meta | cut | {"driver": "GTiff"}) as view:
            view.write(file.read(window=window))
    return path


def timed(count_masks: Callable[[], int]) -> Timing:
    start, cpu_start = time.perf_counter(), time.process_time()
    masks = count_masks()
    return Timing(time.perf_counter() - start, time.process_time() - cpu_start, masks)


def time_sweep(view: Path, finder: Path, work: Path) -> Timing:
    """A first run loads the models. Each run has a cache of its own."""
    classes = read_finder(finder).labels

    def sweep(cache: str) -> int:
        os.environ["SKYTALLY_CACHE"] = str(work / cache)
        result = skytally.detect(view, classes=classes, finder=finder, progress=False)
        if result.failures:
            raise SystemExit(f"the sweep failed: {result.failures[0].error}")
        return sum(result.totals.values())

    sweep("first")
    return timed(lambda: sweep("second"))


def time_meta(view: Path, work: Path) -> Timing:
    from benchmarks.meta_generator import DEVICE, build_generator, generate  # imports torch

    run([sys.executable, "-m", "benchmarks.meta_checkpoint", work / "tiny.pt"], work)
    generator = build_generator(str(work / "tiny.pt"))
    pixels = find_sources(view)[0].read().pixels
    if DEVICE == "cuda":  # its first run also loads the kernels
        generate(generator, pixels)
    return timed(lambda: len(generate(generator, pixels)))


def compare_sweep(scene: Path, finder: Path, corner: tuple[int, int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        view = cut_view(scene, corner, work / "view.tif")
        ours, meta = time_sweep(view, finder, work), time_meta(view, work)
    print("{}; {}\n".format(*machine()))
    print("| One view | Seconds | CPU seconds | Speed-up | Masks |\n|---|---|---|---|---|")
    for name, (seconds, cpu, masks) in (("meta", meta), ("detect --finder", ours)):
        print(f"| {name} | {seconds:.2f} | {cpu:.2f} | {meta.seconds / seconds:.1f}x | {masks} |")
    conclude({"the sweep at least 60x faster": meta.seconds >= 60 * ours.seconds})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("images", nargs="+", type=Path)
    add("--finder", type=Path, help="a result of `detect` on the scene, or its finder.npz")
    add("--at", type=int, nargs=2, default=(0, 0), metavar=("X", "Y"), help="the view's corner")
    args = parser.parse_args()
    if args.finder is None:
        compare_proposals(args.images)
    elif len(args.images) > 1:
        parser.error("--finder times one view; give one scene")
    else:
        compare_sweep(args.images[0], args.finder, tuple(args.at))


if __name__ == "__main__":
    main()
