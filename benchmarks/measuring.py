"""Whole commands, timed from outside, and the targets that they are held to."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SKYTALLY = (sys.executable, "-m", "skytally")


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    cpu_seconds: float


def run(command: Sequence[object], cache: Path, **variables: str) -> Cost:
    start = time.perf_counter()
    environment = os.environ | {"SKYTALLY_CACHE": str(cache)} | variables
    process = subprocess.Popen([*map(str, command)], env=environment, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, cpu_seconds)


def machine() -> tuple[str, str]:
    """Its description, and the precision that `auto` gives on it.

    Call this after the runs: a child's peak memory starts from its parent's, which torch raises.
    """
    import torch

    from skytally.models.hardware import Hardware

    hardware, cpu = Hardware.choose("auto"), torch.cpu.get_capabilities()
    name = f"{cpu['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}"
    if hardware.device != "cpu":
        name = torch.cuda.get_device_name(hardware.device)
    description = f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    return description, hardware.precision


def conclude(targets: dict[str, bool]) -> None:
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    sys.exit(0 if all(targets.values()) else 1)
