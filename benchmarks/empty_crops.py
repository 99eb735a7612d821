"""Whether `detect` finds nothing where there is nothing: crops that touch no labelled object."""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

import skytally
from benchmarks.measuring import conclude
from skytally.datasets.coco import read_coco
from skytally.datasets.labelled import LabelledSet

CROPS, SIDE, TRIES = 30, 256, 200


def empty_crops(labelled: LabelledSet, folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """At most one of each image, unless there are too few."""
    dice = np.random.default_rng(0)
    for image in labelled.images * CROPS:
        corners = dice.integers(0, np.maximum(1, np.subtract(image.size_wh, SIDE)), (TRIES, 2))
        windows, boxes = (
            np.hstack([corners, np.full((TRIES, 2), float(SIDE))]),
            image.objects.boxes_xywh,
        )
        touched = np.reshape(coco_mask.iou(windows, boxes, [0] * len(boxes)), (TRIES, -1)).any(
            axis=1
        )
        for x, y in corners[~touched][:1]:
            pixels = np.array(Image.open(folder / image.name).convert("RGB"))
            yield f"{Path(image.name).stem}-{x}-{y}", pixels[y : y + SIDE, x : x + SIDE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("truth", type=Path, help="a COCO file, whose classes are asked for")
    parser.add_argument("--but", nargs="+", default=[], help="classes that it labels only in part")
    parser.add_argument("--out", type=Path, default=Path("out/empty-crops"))
    args = parser.parse_args()
    labelled = read_coco(args.truth)
    crops = dict(islice(empty_crops(labelled, args.images), CROPS))
    classes = [name for name in labelled.classes.values() if name not in args.but]
    result = skytally.detect(crops, classes=classes, out=args.out)
    found = {image.name: image.objects.labels for image in result.images if image.objects}
    empty = len(crops) - len(found) - len(result.failures)
    print(f"{empty} of {len(crops)} crops are empty. The others have: {found}")
    print(f"Some of those may be objects that have no label; see {args.out / 'report.html'}")
    conclude({"at least 27 of 30 empty": empty >= 27})


if __name__ == "__main__":
    main()
