import pytest

from tests.pipeline.project import fill_project


@pytest.fixture
def project(tmp_path, monkeypatch, models):
    """A project as the current folder, for stages that run in this process."""
    root = tmp_path / "project"
    fill_project(root)
    monkeypatch.chdir(root)
    monkeypatch.setattr("skytally.models.backends.Backends", lambda params: models)
    monkeypatch.setattr("skytally.evaluation.api.Backends", lambda params: models)
    return root
