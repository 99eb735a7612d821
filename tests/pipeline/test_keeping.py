from types import SimpleNamespace

import pytest
from dvc.repo import Repo

from skytally.core.errors import StorageError
from skytally.pipeline.kept_runs import keep
from tests.pipeline.bucket import object_store


def test_a_remotes_mistyped_bucket_is_not_created(tmp_path, monkeypatch):
    (tmp_path / "data").write_text("pixels")
    with Repo.init(str(tmp_path), no_scm=True) as repo:
        with repo.config.edit() as config:
            config["core"] |= {"remote": "team", "analytics": False}
            config["remote"]["team"] = {"url": "s3://taem/dvc"}
        repo.add(str(tmp_path / "data"))
    with object_store(monkeypatch) as store:
        with pytest.raises(StorageError, match="s3://taem/dvc: the DVC remote can't be used"):
            keep(SimpleNamespace(root=tmp_path, project=tmp_path), "flow", "run")
        assert store.files.ls("") == ["team"]
