"""Each run's data and results on the DVC remote, with the files that bring them back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dvc.config import Config
from dvc.repo import Repo

from skytally.core.errors import InputError
from skytally.core.storage import storage_errors, without_passwords
from skytally.pipeline.workspace import Workspace, make_dvc_project

_KEPT = "skytally-runs/v1"
# The last is written last, so that a run which has it is whole.
_FILES = ("params.yaml", "dvc.yaml", "data.dvc", "dvc.lock")


def keep(workspace: Workspace, flow: str, run: str) -> str:
    """Push the run to the remote, and return its URL there."""
    name = f"{flow}/{datetime.now(UTC):%Y-%m-%dT%H-%M-%SZ}_{run}"
    with _with_remote(workspace.root, workspace.project) as (repo, remote, url):
        repo.push(_targets(repo))
        remote.fs.makedirs(folder := f"{remote.path}/{_KEPT}/{name}", exist_ok=True)
        for file in _FILES:
            remote.fs.put_file(str(workspace.root / file), f"{folder}/{file}")
    return f"{without_passwords(url)}/{_KEPT}/{name}"


def kept_runs(project: Path) -> list[str]:
    """List the kept runs as `flow/time_id`, each flow's oldest first."""
    with _with_remote(project, project) as (_, remote, _):
        top = f"{remote.path}/{_KEPT}"
        paths = remote.fs.find(top) if remote.fs.exists(top) else []
        return sorted("/".join(path.split("/")[-3:-1]) for path in paths if path.endswith(".lock"))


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
    with _with_remote(to, project) as (repo, remote, _):
        for file in _FILES:
            remote.fs.get_file(f"{remote.path}/{_KEPT}/{fitting[-1]}/{file}", str(to / file))
        repo.pull(_targets(repo))
    return fitting[-1]


@contextmanager
def _with_remote(root: Path, project: Path) -> Iterator[tuple[Any, Any, str]]:
    """The project's default remote, or else a folder. Its keys are never copied to a file."""
    with storage_errors(project / ".dvc/config", "can't be used", "correct it"):
        config = Config(str(project / ".dvc"))
        name = config["core"].get("remote")
        remotes = config["remote"] if name else {"runs": {"url": str(project / "runs/remote")}}
        url = remotes[name or "runs"]["url"]
    settings = {"core": {"remote": name or "runs", "no_scm": True}, "remote": remotes}
    remedy = "check that it is up, has room, and takes your credentials; then run again"
    with (
        storage_errors(url, "the DVC remote can't be used", remedy),
        Repo(str(root), config=settings) as repo,
    ):
        yield repo, repo.cloud.get_remote(), url


def _targets(repo: Any) -> list[str]:
    """Those outputs that the flow has made, of the many in `dvc.yaml`."""
    return [out.fs_path for out in repo.index.outs if out.hash_info]
