"""Each run's data and results in a DVC remote of their own, with the files that bring them back.

`dvc gc --cloud --workspace` spares neither experiments nor refs. It clears only the remote that it
is given, so this one lies in a folder of the project's, and no config names it.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dvc.config import Config
from dvc.repo import Repo

from skytally.core.errors import InputError, StorageError
from skytally.core.storage import storage_errors
from skytally.pipeline.workspace import Workspace, make_dvc_project

_RUNS, _OBJECTS = "skytally-runs/v2", "skytally-runs/store"
_RUNS_OF_0_1 = "skytally-runs/v1"
"""Their objects are in the project's remote itself."""
# The last is written last, so that a run which has it is whole.
_FILES = ("params.yaml", "dvc.yaml", "data.dvc", "dvc.lock")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Remote:
    """The project's remote, as seen from a workspace. DVC knows it as `project`."""

    repo: Any
    store: Any
    path: str

    def runs(self, folder: str) -> set[str]:
        top = f"{self.path}/{folder}"
        paths = self.store.find(top) if self.store.exists(top) else []
        return {"/".join(path.split("/")[-3:-1]) for path in paths if path.endswith(".lock")}

    def get(self, folder: str, run: str) -> None:
        for file in _FILES:
            target = os.path.join(self.repo.root_dir, file)
            self.store.get_file(f"{self.path}/{folder}/{run}/{file}", target)

    def put(self, run: str) -> None:
        self.store.makedirs(folder := f"{self.path}/{_RUNS}/{run}", exist_ok=True)
        for file in _FILES:
            self.store.put_file(os.path.join(self.repo.root_dir, file), f"{folder}/{file}")

    @property
    def targets(self) -> list[str]:
        """Those outputs that the flow has made, of the many in `dvc.yaml`."""
        return [out.fs_path for out in self.repo.index.outs if out.hash_info]


def keep(workspace: Workspace, flow: str, run: str, same_as: str | None = None) -> str | None:
    """Push the workspace's run, or else name an earlier one anew. Return its name, if kept."""
    name, project = f"{flow}/{datetime.now(UTC):%Y-%m-%dT%H-%M-%SZ}_{run}", workspace.project
    if same_as:
        with _scratch(project) as root, _remote(root, project) as remote:
            if same_as not in remote.runs(_RUNS):
                logger.warning(
                    "nothing is kept: %s, which it repeats, is not on the remote", same_as
                )
                return None
            remote.get(_RUNS, same_as)
            remote.put(name)
        return name
    with _remote(workspace.root, project) as remote:
        remote.repo.push(remote.targets, remote="kept")
        remote.put(name)
        unprotected = remote.runs(_RUNS_OF_0_1)
        unprotected -= remote.runs(_RUNS) if unprotected else set()
    for old in sorted(unprotected):
        _protect(old, project)
    return name


def kept_runs(project: Path) -> list[str]:
    """List the kept runs as `flow/time_id`, each flow's oldest first."""
    with _remote(project, project) as remote:
        return sorted(remote.runs(_RUNS) | remote.runs(_RUNS_OF_0_1))


def restore(project: Path, run: str, to: Path) -> str:
    """Fetch a run by its id, its line in `kept_runs` or its flow's name. Return that line."""
    if os.path.lexists(to) and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"{to}: is not an empty folder; name a new one")
    wanted = run.strip().lower()
    fitting = [
        name
        for name in kept_runs(project)
        if wanted in (name.lower(), name.partition("/")[0], name.rpartition("_")[2])
    ]
    if not fitting:
        raise InputError(f"no run {run!r:.60} was kept; `skytally restore` lists those that were")
    with storage_errors(to, "can't be written", "make room or choose another place"):
        make_dvc_project(to := to.resolve(), project)
    with _remote(to, project) as remote:
        is_protected = fitting[-1] in remote.runs(_RUNS)
        remote.get(_RUNS if is_protected else _RUNS_OF_0_1, fitting[-1])
        remote.repo.pull(remote.targets, remote="kept" if is_protected else "project")
    return fitting[-1]


def _protect(run: str, project: Path) -> None:
    """Copy a run of release 0.1 to where `dvc gc` does not reach."""
    try:
        with _scratch(project) as root, _remote(root, project) as remote:
            remote.get(_RUNS_OF_0_1, run)
            remote.repo.pull(remote.targets, remote="project")
            remote.repo.push(remote.targets, remote="kept")
            remote.put(run)
    except StorageError as error:
        logger.warning("the earlier run %s is not safe from `dvc gc` yet: %s", run, error)


@contextmanager
def _scratch(project: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".scratch-", dir=project / "runs") as folder:
        make_dvc_project(Path(folder), project)
        yield Path(folder)


@contextmanager
def _remote(root: Path, project: Path) -> Iterator[_Remote]:
    """The project's default remote, or else a folder. Its keys are never copied to a file."""
    with storage_errors(project / ".dvc/config", "can't be used", "correct it"):
        config = Config(str(project / ".dvc"))
        name = config["core"].get("remote")
        own = config["remote"][name] if name else {"url": str(project / "runs/remote")}
        kept = own | {"url": f"{own['url'].rstrip('/')}/{_OBJECTS}"}
    remotes = config["remote"] | {"project": own, "kept": kept}
    settings = {"core": {"remote": "project", "no_scm": True}, "remote": remotes}
    remedy = "check that it is up, has room, and takes your credentials; then run again"
    with (
        storage_errors(own["url"], "the DVC remote can't be used", remedy),
        Repo(str(root), config=settings) as repo,
    ):
        remote = repo.cloud.get_remote()
        yield _Remote(repo, remote.fs, remote.path)
