"""Our generator with SAM2.1-large and the paper's settings, beside Meta's and the authors' masks.

SKYTALLY_TEST_DATA=DIR python -m benchmarks.sam2_large
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import skytally
from benchmarks.measuring import SKYTALLY, conclude, machine, run
from benchmarks.speed import best_overlaps

MODEL = "facebook/sam2.1-hiera-large"
PAPERS_RECALL = 82.4


def beside_meta(image: Path, work: Path) -> float:
    checkpoint, theirs, ours = work / "large.pt", work / "meta.json", work / "ours.json"
    run([sys.executable, "-m", "benchmarks.meta_checkpoint", checkpoint], work)
    peer = run([sys.executable, "-m", "benchmarks.meta_generator", checkpoint, theirs, image], work)
    options = ["--method", "paper", "--set", f"propose.model={MODEL}", "--out", ours]
    cost = run(
        [*SKYTALLY, "propose", image, *options, "--set", "propose.max_masks=null"], work / "c"
    )
    overlaps = best_overlaps(theirs, ours)
    print(
        f"{image.name}: {(overlaps >= 0.9).mean():.1%} of Meta's {len(overlaps)} masks at IoU 0.9; "
        f"{cost.seconds:.0f} s against {peer.seconds:.0f}; {cost.peak_gb:.1f} GB",
        flush=True,
    )
    return float((overlaps >= 0.9).mean())


def proposed(truth: Path, out: Path) -> Path:
    names = [Path(image["file_name"]).name for image in json.loads(truth.read_bytes())["images"]]
    params = skytally.load_params(method="paper", overrides={"propose.model": MODEL})
    skytally.propose([truth.parent / "images" / name for name in names], params=params, out=out)
    return out


def recall(truth: Path, proposals: Path) -> str:
    scores = skytally.evaluate(truth, proposals=proposals)
    low, high = scores.intervals["all"]["proposal_recall"]
    return f"{scores.metrics['proposal_recall']:.1f} ({low:.0f} to {high:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/sam2-large"))
    out = parser.parse_args().out
    if "SKYTALLY_TEST_DATA" not in os.environ:
        parser.error("set SKYTALLY_TEST_DATA to the folder that has dior-mini/ and nwpu/")
    dior, nwpu = (Path(os.environ["SKYTALLY_TEST_DATA"], name) for name in ("dior-mini", "nwpu"))
    print(machine()[0])
    with tempfile.TemporaryDirectory() as work:
        same = beside_meta(min((dior / "images").iterdir()), Path(work))

    truth, published = dior / "annotations.json", dior / "proposals.json"
    ours = proposed(truth, out / "dior.json")
    overlaps = best_overlaps(published, ours)
    print(
        f"DIOR: of the authors' {len(overlaps)} masks, {(overlaps >= 0.5).mean():.1%} at IoU 0.5 "
        f"and {(overlaps >= 0.9).mean():.1%} at 0.9; recall {recall(truth, ours)}, "
        f"and theirs {recall(truth, published)}",
        flush=True,
    )
    truth = nwpu / "nwpu30.json"
    found = recall(truth, proposed(truth, out / "nwpu.json"))
    print(f"NWPU: recall {found}, and the paper's {PAPERS_RECALL} on all 650 images")
    conclude({"97% of Meta's masks at IoU 0.9": same >= 0.97})


if __name__ == "__main__":
    main()
