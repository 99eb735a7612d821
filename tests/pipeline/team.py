"""A project, its source of images and its servers, with the stand-in models in every process."""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from PIL import Image

from skytally.params import load_params
from skytally.pipeline.flow_run import FlowRun
from skytally.pipeline.project import init
from skytally.pipeline.workspace import claimed
from tests import stand_ins
from tests.fakes import COLOURS, scene
from tests.pipeline.project import ROOT, fill_project

IMPORT_PATH = os.pathsep.join([str(ROOT), str(ROOT / "src")])


@dataclass
class Team:
    home: Path

    @property
    def project(self):
        return self.home / "project"

    @property
    def source(self):
        return self.home / "source"

    @property
    def variables(self):
        return {
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "SHELL": "/bin/sh",
            "CALLS": str(self.home / "calls"),
            "SKYTALLY_PROJECT": str(self.project),
            "SKYTALLY_CACHE": str(self.home / "cache"),
            "DVC_SITE_CACHE_DIR": str(self.home / "dvc-state"),
        }

    def enter(self, monkeypatch):
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("skytally.models.backends.Backends", stand_ins.stand_ins)
        self.forget_calls()
        return self

    def calls(self, kind):
        return stand_ins.calls(self.home / "calls", kind)

    def forget_calls(self):
        (self.home / "calls").write_text("")

    def add_images(self, number):
        """Unlabelled, and no two alike."""
        for index, colours in enumerate(islice(product(COLOURS, repeat=5), number)):
            Image.fromarray(scene(*colours)).save(self.source / f"images/new-{index}.png")

    @contextmanager
    def running(self, target="track", source=None, token_budget=None, **overrides):
        """A run with no Prefect, synced and ready for its first stage."""
        params = load_params(overrides={"precision": "fp32", **overrides})
        with claimed(self.project, "test") as workspace:
            run = FlowRun(
                flow="test",
                id="1234",
                url=None,
                target=target,
                workspace=workspace,
                params=params,
                source=source or str(self.source),
                token_budget=token_budget,
            )
            run.prepare()
            yield run


def new_team(home):
    team = Team(home)
    fill_project(team.project)
    (team.project / "data").rename(team.source)
    init(team.project)
    command = home / "bin/skytally"
    command.parent.mkdir()
    python = f"PYTHONPATH={shlex.quote(IMPORT_PATH)} exec {shlex.quote(sys.executable)}"
    command.write_text(f'#!/bin/sh\n{python} -m tests.stand_ins "$@"\n')
    command.chmod(0o755)
    return team


def stage_of(run, name):
    return next(stage for stage in run.outcomes if stage.name == name)


def files_in(folder):
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    assert files
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def listening(port, command, environment=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment, start_new_session=True, **quiet)
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield
    finally:
        os.killpg(process.pid, 9)
        process.wait()


@contextmanager
def dask_cluster(workers, **variables):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        preload=["tests.stand_ins"],
        # Unless told, a worker has neither the cache nor the bucket.
        env={"PYTHONPATH": IMPORT_PATH, "SKYTALLY_CACHE": os.devnull, **variables},
    ) as cluster:
        yield cluster
