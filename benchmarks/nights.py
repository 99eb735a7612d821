"""A night that adds ten images to 10,000, beside one that adds ten to 1,000, with stand-ins.

python -m benchmarks.nights
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.cluster import team_with
from benchmarks.measuring import conclude, machine, run
from tests.fakes import scene

FLOW = "import sys; from flows.pipelines import recognition; recognition(sys.argv[1])"


def main() -> None:
    costs = {}
    for images in (1000, 10_000):
        with tempfile.TemporaryDirectory() as home:
            team = team_with(images, Path(home))
            night = [sys.executable, "-c", FLOW, team.source]
            quiet = {"PREFECT_HOME": f"{home}/prefect", "PREFECT_LOGGING_LEVEL": "WARNING"}
            first = run(night, team.home / "cache", **quiet)
            for index in range(10):
                pixels = scene("red", "blue", "blue")
                pixels[32, 36, 1] = index
                Image.fromarray(pixels).save(team.source / f"new-{index}.png")
            costs[images] = first, run(night, team.home / "cache", **quiet)
    print(f"{machine()[0]}\n\n| Images | First night, s | Ten more, s | Ten more, CPU s |")
    print("|---|---|---|---|")
    for images, (first, then) in costs.items():
        print(f"| {images} | {first.seconds:.0f} | {then.seconds:.0f} | {then.cpu_seconds:.0f} |")
    ratio = costs[10_000][1].seconds / costs[1000][1].seconds
    conclude({f"at most twice as long, with the listing ({ratio:.2f})": ratio <= 2})


if __name__ == "__main__":
    main()
