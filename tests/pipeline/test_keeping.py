"""Kept runs, with real DVC. Each run here is one file of data."""

import shutil
from types import SimpleNamespace

import pytest
from dvc.repo import Repo

from skytally.core.errors import StorageError
from skytally.pipeline.kept_runs import keep, kept_runs, restore
from skytally.pipeline.workspace import make_dvc_project
from tests.pipeline.bucket import object_store


def project_with_remote(root, url):
    (root / "runs").mkdir(parents=True)
    with Repo.init(str(root), no_scm=True) as repo, repo.config.edit() as config:
        config["core"] |= {"remote": "team", "analytics": False}
        config["remote"]["team"] = {"url": url}
    return root


def run_with(content, project):
    make_dvc_project(root := project / "runs" / content, project)
    (root / "data").write_text(content)
    (root / "params.yaml").write_text("{}")
    (root / "dvc.yaml").write_text("stages: {}")
    (root / "dvc.lock").write_text("schema: '2.0'")
    with Repo(str(root)) as repo:
        repo.add(str(root / "data"))
    return SimpleNamespace(root=root, project=project)


def keep_as_release_0_1(workspace, url):
    settings = {"core": {"remote": "team"}, "remote": {"team": {"url": url}}}
    with Repo(str(workspace.root), config=settings) as repo:
        repo.push()
        remote = repo.cloud.get_remote()
        folder = f"{remote.path}/skytally-runs/v1/flow/2026-01-01T00-00-00Z_old"
        remote.fs.makedirs(folder, exist_ok=True)
        for name in ("params.yaml", "dvc.yaml", "data.dvc", "dvc.lock"):
            remote.fs.put_file(str(workspace.root / name), f"{folder}/{name}")


@pytest.fixture(params=["folder", "bucket"])
def url(request, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc-state"))
    if request.param == "folder":
        yield str(tmp_path / "remote")
    else:
        with object_store(monkeypatch):
            yield "s3://team/dvc"


def test_every_run_restores_after_dvc_has_collected_all_garbage(url, tmp_path):
    project = project_with_remote(tmp_path / "project", url)

    def restored(run):
        shutil.rmtree(project / ".dvc/cache", ignore_errors=True)
        shutil.rmtree(tmp_path / "to", ignore_errors=True)
        restore(project, run, tmp_path / "to")
        return (tmp_path / "to/data").read_text()

    keep_as_release_0_1(run_with("old", project), url)
    assert restored("old") == "old"
    name = keep(workspace := run_with("new", project), "flow", "new")
    keep(workspace, "flow", "idle", same_as=name)
    assert keep(workspace, "flow", "lost", same_as="flow/on-another-remote") is None
    for content in ("old", "new"):
        shutil.rmtree(project / "runs" / content)
    with Repo(str(project)) as repo:
        assert list(repo.cloud.get_remote_odb().all())
        repo.gc(workspace=True, cloud=True, force=True)
        assert not list(repo.cloud.get_remote_odb().all())
    assert len(kept_runs(project)) == 3
    assert [restored(run) for run in ("old", "new", "idle")] == ["old", "new", "new"]


def test_a_remotes_mistyped_bucket_is_not_created(tmp_path, monkeypatch):
    workspace = run_with("new", project_with_remote(tmp_path, "s3://taem/dvc"))
    with object_store(monkeypatch) as store:
        with pytest.raises(StorageError, match="s3://taem/dvc: the DVC remote can't be used"):
            keep(workspace, "flow", "run")
        assert store.files.ls("") == ["team"]
