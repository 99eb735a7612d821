"""A git and DVC project of its own, in which `skytally` has the fake models."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient

from skytally.pipeline.project import init
from tests.pipeline.project import fill_project
from tests.pipeline.team import IMPORT_PATH


@dataclass
class Workspace:
    home: Path

    @property
    def root(self):
        return self.home / "project"

    def run(self, *command, check=True):
        # The item cache starts empty each time, so that only DVC can have spared a model call.
        shutil.rmtree(self.home / "cache", ignore_errors=True)
        (self.home / "trace").write_text("")
        theirs = ("SKYTALLY_", "MLFLOW_", "DVC_", "GIT_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | {
            "PATH": f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "SHELL": "/bin/sh",
            "TRACE": str(self.home / "trace"),
            "SKYTALLY_CACHE": str(self.home / "cache"),
            "DVC_SITE_CACHE_DIR": str(self.home / "dvc-state"),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        done = subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def dvc(self, *arguments, check=True):
        return self.run(sys.executable, "-m", "dvc", *arguments, check=check)

    @property
    def trace(self):
        return (self.home / "trace").read_text().splitlines()

    @property
    def mlflow(self):
        return MlflowClient(f"sqlite:///{self.root}/runs/mlflow.db")

    @property
    def runs(self):
        """Newest first."""
        experiment = self.mlflow.get_experiment_by_name("skytally")
        return self.mlflow.search_runs([experiment.experiment_id])


def new_workspace(home):
    space = Workspace(home)
    fill_project(space.root)
    command = space.home / "bin/skytally"
    command.parent.mkdir()
    python = f"PYTHONPATH={shlex.quote(IMPORT_PATH)} exec {shlex.quote(sys.executable)}"
    command.write_text(f'#!/bin/sh\n{python} -m tests.pipeline.faked_command "$@"\n')
    command.chmod(0o755)

    space.run("git", "init")
    space.run("git", "config", "user.name", "Test")
    space.run("git", "config", "user.email", "test@example.org")
    init(space.root)
    space.run("sh", "-c", "git add . && git commit --allow-empty -m Start")
    space.commit = space.run("git", "rev-parse", "HEAD").stdout.strip()
    return space
