"""The project that a flow runs for, and the run's own copy of it."""

import fcntl
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import networkx
from dvc.config import Config
from dvc.repo import Repo

from skytally.core.files import prepare_folder
from skytally.core.storage import storage_errors
from skytally.params import Params, save_params
from skytally.pipeline.code import MARKER, PACKAGE, REMOTE
from skytally.pipeline.layout import DATA, PARAMS
from skytally.pipeline.project import find_project

logger = logging.getLogger(__name__)


def enter_project() -> dict[str, str]:
    """The pull step of `prefect.yaml`, since a process worker starts in a temporary folder."""
    os.chdir(project := find_project())
    return {"directory": str(project)}


def with_local_precision(params: Params) -> Params:
    """Resolve `auto` on this machine, so that DVC sees one value for the whole run."""
    from skytally.models.hardware import Hardware

    hardware = Hardware.choose(params.precision)
    logger.info("Device: %s, in %s", hardware.device, hardware.precision)
    return params.model_copy(update={"precision": hardware.precision})


@dataclass(frozen=True)
class Stage:
    name: str
    is_gate: bool


@dataclass(frozen=True)
class Workspace:
    project: Path
    root: Path
    lock: int
    """A file descriptor. The workspace is taken for as long as any process has it open."""

    @property
    def runs(self) -> Path:
        return self.project / "runs"

    @property
    def logged_by(self) -> Path:
        """Holds the id of the last flow run that logged these results to MLflow."""
        return self.root / "logged-by.txt"

    def set_up(self, params: Params) -> None:
        with self._errors():
            make_dvc_project(self.root, self.project)
            shutil.copyfile(self.project / "dvc.yaml", self.root / "dvc.yaml")
            shutil.copyfile(self.project / ".dvcignore", self.root / ".dvcignore")
            for name in ("review", "plugins"):
                shutil.rmtree(self.root / name, ignore_errors=True)
                (self.root / name).mkdir()
                if (self.project / name).is_dir():
                    shutil.copytree(self.project / name, self.root / name, dirs_exist_ok=True)
        save_params(params, self.root / PARAMS)

    def record_data(self) -> None:
        """Renews `data.dvc`."""
        with self._errors(), Repo(str(self.root)) as repo:
            repo.add(str(self.root / DATA), relink=False)

    def stages_up_to(self, target: str) -> list[Stage]:
        """The target and all that it needs, in the order of `dvc.yaml` wherever that can run."""
        with self._errors(), Repo(str(self.root)) as repo:
            graph = repo.index.graph
            listed = [stage for stage in repo.index.stages if not stage.is_data_source]
        last = next(stage for stage in listed if stage.name == target)
        needed = graph.subgraph({last, *networkx.descendants(graph, last)}.intersection(listed))
        ordered = networkx.lexicographical_topological_sort(
            needed.reverse(copy=False), key=listed.index
        )
        return [Stage(stage.name, bool((stage.meta or {}).get("gate"))) for stage in ordered]

    def is_stale(self, stage: str) -> bool:
        with self._errors(), Repo(str(self.root)) as repo:
            return bool(repo.status([f"{self.root / 'dvc.yaml'}:{stage}"]))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        remedy = "make room, or delete that folder, which the next run fills again"
        with storage_errors(self.root, "the workspace can't be used", remedy):
            yield


@contextmanager
def claimed(project: Path, name: str) -> Iterator[Workspace]:
    """The first workspace of this name that no other run has."""
    for number in count(1):
        prepare_folder(root := project / "runs/workspaces" / f"{name}-{number}")
        with (root / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield Workspace(project, root, lock.fileno())
            return


def make_dvc_project(root: Path, project: Path) -> None:
    """Make a DVC project with no git, which shares the project's DVC cache."""
    (root / ".dvc").mkdir(parents=True, exist_ok=True)
    shared = Config(str(project / ".dvc"))["cache"].get("dir") or project / ".dvc/cache"
    (root / ".dvc/config").write_text("", encoding="ascii")
    with Config(str(root / ".dvc")).edit() as config:
        config["core"] = {"no_scm": True, "analytics": False, "check_update": False}
        config["cache"] = {"dir": str(shared)}
        config["remote"] = {REMOTE: {"url": str(PACKAGE / MARKER)}}
