"""The tables of docs/accuracy.md: `detect` and `evaluate` for each row, on a COCO data set.

Each row's objects and scores stay under --out, for `skytally compare`.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import skytally
from benchmarks.measuring import conclude
from skytally.datasets.coco import read_coco

# How each row differs from plain `detect --classes`.
RUNS: dict[str, dict[str, Any]] = {
    "no counts": {},
    "true counts": {"counts": True},
    "examples": {"examples": True},
    "threshold": {"overrides": {"baseline.method": "threshold"}},
    "open-ended": {"asked": {"everything": True}},
    "sports field": {"asked": {"subclass": "sports field"}},
    "transport": {"asked": {"subclass": "means of transport"}},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "fast": {"profile": "fast"},
    "one scouted view": {"overrides": {"learn.views": 1}},
    "fewest questions": {"overrides": {"learn.questions": 8}},
    "no like sizes": {"overrides": {"match.like_sizes": 0}},
    "grid and cosines": {"overrides": {"match.scoring": "cosine"}},
    "crop pooling": {"overrides": {"embed.pooling": "crop"}},
}
TARGETS = {
    ("no counts", "box_f1"): 46,
    ("no counts", "count_f1"): 65,
    ("true counts", "box_f1"): 60,
    ("examples", "box_f1"): 55,
}


def write_examples(truth: Path, images: Path, seed: int, out: Path) -> Path:
    """One box of each class, drawn at random, without its mask."""
    content, dice = json.loads(truth.read_bytes()), random.Random(seed)
    drawn = [
        dice.choice([one for one in content["annotations"] if one["category_id"] == category["id"]])
        for category in content["categories"]
    ]
    content["annotations"] = [{**one, "segmentation": None} for one in drawn]
    for image in content["images"]:
        image["file_name"] = str((images / image["file_name"]).resolve())
    out.write_text(json.dumps(content))
    return out


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args, labelled = args, read_coco(args.truth)
        self._classes = list(labelled.classes.values())
        self._images = [args.images / image.name for image in labelled.images]

    def scores(self, name: str, row: dict[str, Any]) -> skytally.Evaluation:
        args, out = self._args, self._args.out / name
        out.mkdir(parents=True, exist_ok=True)
        params = skytally.load_params(row.get("profile"), overrides=row.get("overrides"))
        asked = row.get("asked") or {"classes": self._classes}
        if row.get("counts"):
            asked["counts"] = args.truth
        if row.get("examples"):
            examples = out / "examples.json"
            asked["examples"] = write_examples(args.others, args.images, args.seed, examples)
        skytally.detect(self._images, **asked, params=params, out=out / "found")
        return skytally.evaluate(args.truth, predictions=out / "found/objects.json", out=out)

    def recall(self, profile: str) -> tuple[float, float]:
        """And the masks in an image."""
        file, params = self._args.out / f"{profile}.json", skytally.load_params(profile)
        images = skytally.propose(self._images, params=params, out=file).images
        recall = skytally.evaluate(self._args.truth, proposals=file).metrics["proposal_recall"]
        return recall, sum(len(image.objects or ()) for image in images) / len(images)

    def change(self, name: str, row: dict[str, Any], base: str) -> tuple[float, str]:
        self.scores(f"{name}, {base}", row | RUNS[base])
        both = self._args.out / base, self._args.out / f"{name}, {base}"
        box = skytally.compare(*both).differences["all"]["box_f1"]
        low, high = box.interval
        return box.difference, f"{box.difference:+.1f} ({low:+.1f} to {high:+.1f})"


def _cell(scores: skytally.Evaluation, metric: str) -> str:
    low, high = scores.intervals["all"][metric]
    return f"{scores.metrics[metric]:.1f} ({low:.0f} to {high:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("images", type=Path, help="a folder that has the images of both files")
    add("truth", type=Path, help="the COCO file to score on")
    add("others", type=Path, help="a COCO file of other images, to draw examples from")
    add("--seed", type=int, default=0, help="of that draw")
    add("--skip", action="append", default=[], choices=ABLATIONS)
    add("--out", type=Path, default=Path("out/accuracy"))
    args = parser.parse_args()
    bench = Bench(args)

    table = {name: bench.scores(name, row) for name, row in RUNS.items()}
    met = {
        f"{row}: {metric} of {n}": table[row].metrics[metric] >= n
        for (row, metric), n in TARGETS.items()
    }
    print("| Run | Count F1 | Box mF1 | Mask mF1 |\n|---|---|---|---|")
    for name, scores in table.items():
        cells = (_cell(scores, metric) for metric in ("count_f1", "box_f1", "mask_f1"))
        print(f"| {name} | {' | '.join(cells)} |")

    print("\n| Change | Box mF1, no counts | With true counts |\n|---|---|---|")
    for name in (name for name in ABLATIONS if name not in args.skip):
        plain, counted = (bench.change(name, ABLATIONS[name], base) for base in list(RUNS)[:2])
        print(f"| {name} | {plain[1]} | {counted[1]} |")
        if name == "fast":
            met["fast costs at most 3 points"] = plain[0] >= -3

    recalls = {name: bench.recall(name) for name in ("laptop", "fast") if name not in args.skip}
    for profile, (recall, masks) in recalls.items():
        print(f"\n{profile}: proposal recall {recall:.1f}, with {masks:.0f} masks an image")
    met["recall of 85 with at most 300 masks"] = (
        recalls["laptop"][0] >= 85 and recalls["laptop"][1] <= 300
    )
    conclude(met)


if __name__ == "__main__":
    main()
