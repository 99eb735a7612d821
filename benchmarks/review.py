"""A simulated person teaches and audits each job, answering from its labels.

It works on copies of what `benchmarks.jobs` left under --results, for the half that it ran.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
import scipy
from pycocotools import mask as coco_mask

import skytally
from benchmarks.jobs import objects_of
from benchmarks.measuring import conclude
from skytally.reviewing.audit import Audit
from skytally.reviewing.locating import Located
from skytally.reviewing.plots import Point, draw_plots, searched_parts
from skytally.reviewing.review import Review

ROUNDS, ANSWERS, ADDITIONS = 2, 12, 8
DRAWS, PLOTS, FEWEST_OBJECTS = 1000, 60, 150

Boxes = dict[str, np.ndarray]


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.reshape(coco_mask.iou(first, second, [0] * len(second)), (len(first), len(second)))


def matched(result: skytally.Result, truth: Boxes) -> tuple[float, list[tuple[str, np.ndarray]]]:
    """The box F1, and the objects that are missed."""
    missed, found = [], 0
    for image in result.images:
        true = truth[Path(image.name).stem]
        hits = ious(true, image.objects.boxes_xywh) >= 0.5
        rows, columns = scipy.optimize.linear_sum_assignment(hits, maximize=True)
        missed += [(image.name, box) for box in np.delete(true, rows[hits[rows, columns]], axis=0)]
        found += len(image.objects)
    labelled = sum(map(len, truth.values()))
    return 200 * (labelled - len(missed)) / (labelled + found), missed


def teach(review: Review, truth: Boxes) -> tuple[list[float], list[float]]:
    """Return the seconds of each addition, and of each update of the tile in view.

    The person answers the queue, and then drags boxes around missed objects that come to hand.
    """
    dice, (label,), clicks, updates = np.random.default_rng(0), review.result.labels, [], []
    for _ in range(ROUNDS):
        for mask in review.doubtful(ANSWERS):
            overlaps = ious(np.array([mask.box_xywh], float), truth[Path(mask.image).stem])
            (review.accept if overlaps.max(initial=0) >= 0.5 else review.reject)(mask)
        missed = matched(review.result, truth)[1]
        chosen = sorted(dice.permutation(len(missed))[:ADDITIONS])
        view = review.views_for_doubts[0]
        for image, box in (missed[index] for index in chosen):
            view = review.plans[review.locator.number_of[image]].views[0]
            review.prepare(view)
            start = time.perf_counter()
            review.add(image, box, label)
            clicks.append(time.perf_counter() - start)
        start = time.perf_counter()
        review.learn(view, lambda: updates.append(time.perf_counter() - start))  # noqa: B023
    return clicks, updates


def audit(review: Review, objects: list[Located], truth: Boxes) -> tuple[float, float]:
    """The share of draws that cover the true total, and their width over that of even draws."""
    (label,), locator = review.result.labels, review.locator
    points = [
        Point(locator.number_of[image.name], x + width / 2, y + height / 2, label, ())
        for image in review.result.images
        for x, y, width, height in truth[Path(image.name).stem].tolist()
    ]
    searched, ends, even_widths = searched_parts(review.result, locator.scenes), [], []
    every = draw_plots(review.result, objects, locator, searched, 0, 10**6)
    counts = Audit(every, len(every.plots), points).columns(label, 0, len(every.plots))[0]
    for seed in range(DRAWS):
        draw = draw_plots(review.result, objects, locator, searched, seed, PLOTS)
        ends.append(Audit(draw, draw.checkable, points).estimate(label)[3:5])
        even = np.random.default_rng(seed).permutation(counts)[:PLOTS]
        error = len(counts) * scipy.stats.sem(even) * np.sqrt(1 - len(even) / len(counts))
        even_widths.append(2 * scipy.stats.t.ppf(0.975, len(even) - 1) * error)
    covered = fmean(low <= len(points) <= high for low, high in ends)
    return covered, fmean(high - low for low, high in ends) / (fmean(even_widths) or np.nan)


def transfer(job: Path, taught: Path, seen: Boxes) -> float:
    """What the taught finder gains over none, on the job's other images."""
    whole = json.loads((job / "truth.json").read_bytes())
    truth = {stem: boxes for stem, boxes in objects_of(whole).items() if stem not in seen}
    images = [path for path in sorted(job.glob("images/*")) if path.stem in truth]
    asked = {"classes": whole["categories"][0]["name"], "progress": False}
    plain, guided = (skytally.detect(images, finder=f, **asked) for f in (None, taught))
    return matched(guided, truth)[0] - matched(plain, truth)[0]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("what", choices=("teach", "transfer", "audit"))
    add("folder", type=Path, help="of jobs")
    add("jobs", nargs="+", help="their names; each must have boxes")
    add("--results", type=Path, default=Path("out/jobs"))
    add("--keep", type=Path, metavar="DIR", help="leave the reviewed results here")
    args, met, removed, gains = parser.parse_args(argv), {}, [], []
    with tempfile.TemporaryDirectory() as work:
        for name in args.jobs:
            job, copy = args.folder / name, (args.keep or Path(work)) / name
            shutil.copytree(args.results / name / "found", copy)
            stems = objects_of(json.loads((copy / "objects.json").read_bytes()))
            review = skytally.review(copy, images=job / "images")
            whole = objects_of(json.loads((job / "truth.json").read_bytes()))
            truth = {stem: whole[stem] for stem in stems}
            if args.what == "audit":
                for kind, objects in (("as found", review.located), ("half", review.located[::2])):
                    covered, width = audit(review, objects, truth)
                    print(f"| {name}, {kind} | {covered:.1%} | {width:.2f} |", flush=True)
                    if sum(map(len, truth.values())) > FEWEST_OBJECTS:
                        met[f"{name}, {kind}: covered in 93%"] = covered >= 0.93
                continue
            before = matched(review.result, truth)[0]
            clicks, updates = teach(review, truth)
            after = matched(review.result, truth)[0]
            removed.append((after - before) / (100 - before))
            met[f"{name}: no worse by over 2"] = after >= before - 2
            seconds = f"{median(clicks or [np.nan]):.2f} | {max(updates):.1f}"
            print(
                f"| {name} | {before:.1f} | {after:.1f} | {removed[-1]:.0%} | {seconds} |",
                flush=True,
            )
            if args.what == "transfer":
                gains.append(transfer(job, copy, truth))
                print(f"| {name}, the other half | {gains[-1]:+.1f} |", flush=True)
    if removed:
        met[f"a third of the error removed ({fmean(removed):.0%})"] = fmean(removed) >= 1 / 3
    if gains:
        met[f"5 points on the other half ({fmean(gains):+.1f})"] = fmean(gains) >= 5
    conclude(met)


if __name__ == "__main__":
    main()
