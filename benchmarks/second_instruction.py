"""What a new instruction costs on images that have been seen, as a share of the first one."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import SKYTALLY, conclude, machine, run

INSTRUCTIONS = (
    ("--classes", "storage tank, bridge"),
    ("--classes", "gazebo, parked van, flower bed"),
    ("--subclass", "sports field"),
    ("--everything",),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path)
    inputs = parser.parse_args().inputs

    with tempfile.TemporaryDirectory() as folder:
        detect = [*SKYTALLY, "detect", *inputs, "--out", Path(folder, "out")]
        costs = [run([*detect, *asked], Path(folder, "cache")) for asked in INSTRUCTIONS]

    shares = [cost.seconds / costs[0].seconds for cost in costs]
    print("{}; {}\n".format(*machine()))
    print(
        "| Instruction, in this order | Seconds | Share of the first | Peak GB |\n|---|---|---|---|"
    )
    for asked, cost, share in zip(INSTRUCTIONS, costs, shares, strict=True):
        print(f"| `{' '.join(asked)}` | {cost.seconds:.1f} | {share:.1%} | {cost.peak_gb:.1f} |")
    conclude({"each later instruction under half of the first": max(shares[1:]) < 0.5})


if __name__ == "__main__":
    main()
