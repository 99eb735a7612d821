"""A stage on 1 to 8 Dask workers, and a flow's memory on 1,000 and 10,000 images, with stand-ins.

python -m benchmarks.cluster scaling
python -m benchmarks.cluster memory
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.measuring import conclude, machine
from skytally.models import backends
from tests.fakes import scene
from tests.pipeline.team import Team, dask_cluster, new_team, stage_of
from tests.stand_ins import stand_ins

LATENCY, IMAGES = 2, 96


def team_with(images: int, home: Path) -> Team:
    team = new_team(home)
    shutil.rmtree(team.source / "images")
    (team.source / "labels.json").unlink()
    for index in range(images):
        pixels = scene("red", "blue")
        pixels[32, 36:38, 1] = divmod(index, 256)
        Image.fromarray(pixels).save(team.source / f"{index}.png")
    os.environ.update(team.variables | {"CALLS": os.devnull})
    backends.Backends = stand_ins
    return team


def scaling(home: Path) -> None:
    from distributed import Client

    team, seconds = team_with(IMAGES, home), {}
    with team.running() as run:
        for stage in ("code", "check", "precision", "count", "learn"):
            run.run(stage_of(run, stage))
        for workers in (1, 4, 8):
            shutil.rmtree(team.home / "cache", ignore_errors=True)
            with dask_cluster(workers, LATENCY=str(LATENCY)) as cluster, Client(cluster) as client:
                start = time.perf_counter()
                run.spread(stage_of(run, "propose"), client)
                run.run(stage_of(run, "propose"), force=True)
                seconds[workers] = time.perf_counter() - start
    print(f"{machine()[0]}; {IMAGES} images of {LATENCY} s each\n")
    print("| Workers | Seconds | Efficiency |\n|---|---|---|")
    efficiency = {workers: seconds[1] / took / workers for workers, took in seconds.items()}
    for workers, took in seconds.items():
        print(f"| {workers} | {took:.1f} | {efficiency[workers]:.0%} |")
    conclude({"at least 85% on 8 workers": efficiency[8] >= 0.85})


def one_flow(images: int, scheduler: str, home: Path) -> None:
    team = team_with(images, home)
    from flows.pipelines import recognition

    start = time.perf_counter()
    recognition(source=str(team.source), dask_scheduler=scheduler)
    peaks = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(time.perf_counter() - start, *(usage.ru_maxrss * 1024 / 1e9 for usage in peaks))


def memory(home: Path) -> None:
    quiet = {"PREFECT_HOME": str(home / "prefect"), "PREFECT_LOGGING_LEVEL": "WARNING"}
    costs = {}
    with dask_cluster(2) as cluster:
        for images in (1000, 10_000):
            command = [sys.executable, "-m", __spec__.name, "flow", str(images)]
            said = subprocess.check_output(
                [*command, cluster.scheduler_address], env=os.environ | quiet, text=True
            )
            costs[images] = [float(word) for word in said.splitlines()[-1].split()]
    print(f"{machine()[0]}\n\n| Images | Seconds | Driver's peak GB | Largest stage's |")
    print("|---|---|---|---|")
    for images, (seconds, driver, stage) in costs.items():
        print(f"| {images} | {seconds:.0f} | {driver:.2f} | {stage:.2f} |")
    conclude({"the driver's memory within 1.2x": costs[10_000][1] <= 1.2 * costs[1000][1]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("scaling", "memory", "flow"))
    parser.add_argument("images", type=int, nargs="?", help="for `flow`, which `memory` runs")
    parser.add_argument("scheduler", nargs="?")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if args.what == "flow":
            one_flow(args.images, args.scheduler, Path(home))
        else:
            {"scaling": scaling, "memory": memory}[args.what](Path(home))


if __name__ == "__main__":
    main()
