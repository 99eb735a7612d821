"""`skytally evaluate` against pycocotools' COCOeval, on generated data of DIOR's size."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from benchmarks.measuring import SKYTALLY, conclude, machine, run

IMAGES, MASKS, CLASSES, SIDE = 5863, 60_000, 20, 800

# As its users run it. With a third argument, it does only what mAP_nc needs.
COCOEVAL = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO(sys.argv[1])
found = truth.loadRes(sys.argv[2])
for kind in ("bbox", "segm"):
    scorer = COCOeval(truth, found, kind)
    if sys.argv[3:]:
        scorer.params.iouThrs = scorer.params.iouThrs[:1]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
"""


def generate(images: int, folder: Path) -> None:
    """As in DIOR, an image has one to three classes, and a few images have most of the objects."""
    random = np.random.default_rng(0)
    shares = random.lognormal(0, 1.2, images)
    masks = round(MASKS * images / IMAGES)
    truth, found = [], []
    for image, objects in enumerate(1 + random.multinomial(masks - images, shares / shares.sum())):
        present = random.integers(CLASSES, size=random.integers(1, 4))
        for _ in range(objects):
            radii = random.lognormal(2.8, 0.7, 2).clip(3, 200)
            centre, category = random.uniform(radii, SIDE - radii), random.choice(present)
            truth.append(_object(image, category, centre, radii) | {"id": len(truth) + 1})
            centre = (centre + random.normal(0, 0.2, 2) * radii).clip(radii, SIDE - radii)
            if random.random() < 0.1:
                centre = random.uniform(radii, SIDE - radii)
            if random.random() < 0.1:
                category = random.integers(CLASSES)
            found.append(_object(image, category, centre, radii) | {"score": random.random()})
    data_set = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i:05}.jpg", "width": SIDE, "height": SIDE}
            for i in range(images)
        ],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(CLASSES)],
        "annotations": truth,
    }
    (folder / "truth.json").write_text(json.dumps(data_set))
    (folder / "found.json").write_text(json.dumps(found))


def _object(image: int, category: Any, centre: Any, radii: Any) -> dict[str, Any]:
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    outline = centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    [mask] = coco_mask.frPyObjects([outline.ravel().tolist()], SIDE, SIDE)
    return {
        "image_id": image,
        "category_id": int(category),
        "bbox": coco_mask.toBbox(mask).tolist(),
        "area": int(coco_mask.area(mask)),
        "segmentation": {"size": mask["size"], "counts": mask["counts"].decode()},
        "iscrowd": 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=IMAGES)
    parser.add_argument("--write", type=Path, metavar="DIR", help="only write the data, to here")
    args = parser.parse_args()
    if args.write:
        generate(args.images, args.write)
        return

    with tempfile.TemporaryDirectory() as name:
        small, large, cache = (Path(name, part) for part in ("small", "large", "cache"))
        for images, folder in ((args.images // 10, small), (args.images, large)):
            folder.mkdir()
            # In a process of its own, since a child's peak memory starts from its parent's.
            writer = [sys.executable, "-m", "benchmarks.evaluate"]
            run([*writer, "--images", images, "--write", folder], cache)
        peer = [sys.executable, "-c", COCOEVAL, large / "truth.json", large / "found.json"]
        costs = {
            "`skytally evaluate --json`, a tenth of the images": run(_evaluate(small), cache),
            "`skytally evaluate --json`": run(_evaluate(large), cache),
            "COCOeval, boxes and masks": run(peer, cache),
            "COCOeval, boxes and masks, at IoU 0.5 only": run([*peer, "narrow"], cache),
        }

    tenth, ours, theirs, _ = costs.values()
    print(f"{machine()[0]}; {args.images} images\n")
    print("| Command | Seconds | Times COCOeval | Peak GB |\n|---|---|---|---|")
    for title, (seconds, peak_gb, _) in costs.items():
        print(f"| {title} | {seconds:.1f} | {seconds / theirs.seconds:.2f} | {peak_gb:.2f} |")
    conclude(
        {
            "at most 1.5x COCOeval's time": ours.seconds <= 1.5 * theirs.seconds,
            "under 2 GB": ours.peak_gb < 2,
            "ten times the input in at most 12x the time": ours.seconds <= 12 * tenth.seconds,
        }
    )


def _evaluate(folder: Path) -> list[object]:
    files = ("--truth", folder / "truth.json", "--predictions", folder / "found.json")
    return [*SKYTALLY, "evaluate", *files, "--json"]


if __name__ == "__main__":
    main()
