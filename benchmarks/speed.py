"""Whole `detect`, and `propose`, beside Meta's generator alone: same weights, cold caches."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from benchmarks.measuring import SKYTALLY, conclude, machine, run

DEFAULT, FAST, PAPER = "detect", "detect --profile fast", "propose --method paper"
RUNS = {DEFAULT: (), FAST: ("--profile", "fast"), PAPER: ("--method", "paper")}


def best_overlaps(reference: Path, ours: Path) -> np.ndarray:
    """For each of the reference's masks, its highest IoU with one of ours."""
    theirs, found = json.loads(reference.read_bytes()), json.loads(ours.read_bytes())
    best = []
    for name, entry in theirs.items():
        masks = found[name]["segmentations"]
        for mask in entry["segmentations"]:
            best.append(np.max(coco_mask.iou([mask], masks, [0] * len(masks)), initial=0))
    return np.array(best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--classes", default="storage tank, vehicle, ship")
    args = parser.parse_args()
    images = args.images

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        checkpoint, reference = work / "tiny.pt", work / "meta.json"
        run([sys.executable, "-m", "benchmarks.meta_checkpoint", checkpoint], work)
        peer = [sys.executable, "-m", "benchmarks.meta_generator", checkpoint, reference, *images]
        costs, outputs = {"meta": run(peer, work)}, {"meta": reference}
        for name, options in RUNS.items():
            outputs[name], cache = work / f"{name}.json", work / f"{name}-cache"
            propose = [*SKYTALLY, "propose", *images, *options, "--out", outputs[name]]
            detect = [*SKYTALLY, "detect", *images, *options, "--classes", args.classes]
            costs[name] = run(propose if name == PAPER else [*detect, "--out", work / "out"], cache)
            run(propose, cache)  # only to get the masks out of the cache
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
            f"detect at least {needed}x faster": speed_ups[DEFAULT] >= needed,
            f"fast at least {2 * needed}x faster": speed_ups[FAST] >= 2 * needed,
            "the default finds 95% at IoU 0.5": (overlaps[DEFAULT] >= 0.5).mean() >= 0.95,
            "paper finds 97% at IoU 0.9": (overlaps[PAPER] >= 0.9).mean() >= 0.97,
        }
    )


if __name__ == "__main__":
    main()
