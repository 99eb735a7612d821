"""The `recognition` flow against plain `dvc repro`, with the real models and a cold cache.

PREFECT_API_URL=... python -m benchmarks.orchestration FOLDER_OF_TEN_IMAGES --classes "ship, pier"
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import conclude, machine, run
from skytally.params import load_params, save_params
from skytally.pipeline.project import init

FLOW = (sys.executable, "-c", "from flows.pipelines import recognition; recognition()")


def new_project(root: Path, images: Path, classes: str) -> Path:
    shutil.copytree(images, root / "data/images")
    init(root)
    save_params(load_params(overrides={"instruction.classes": classes}), root / "params.yaml")
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--classes", required=True)
    args = parser.parse_args()
    os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)

    with tempfile.TemporaryDirectory() as name:
        plain, flow = (new_project(Path(name, one), args.images, args.classes) for one in "ab")
        with contextlib.chdir(plain):
            by_dvc = run([sys.executable, "-m", "dvc", "repro", "track"], plain / "cache").seconds
        with contextlib.chdir(flow):
            by_flow, again = (run(FLOW, flow / "cache").seconds for _ in range(2))
        (theirs,) = flow.glob("runs/workspaces/*/results/match/objects.json")
        same = theirs.read_bytes() == (plain / "results/match/objects.json").read_bytes()

    print(f"{', '.join(machine())}\n\n| Run | Seconds | Times `dvc repro` |\n|---|---|---|")
    rows = {"`dvc repro track`": by_dvc, "the flow": by_flow, "the flow, with no change": again}
    for title, seconds in rows.items():
        print(f"| {title} | {seconds:.1f} | {seconds / by_dvc:.3f} |")
    conclude({"the same objects": same, "under 5% more time": by_flow < 1.05 * by_dvc})


if __name__ == "__main__":
    main()
