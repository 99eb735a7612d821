import pytest

from tests.pipeline.watch.harbour import Harbour


@pytest.fixture
def harbour(tmp_path, monkeypatch, models):
    monkeypatch.setattr("skytally.models.backends.Backends", lambda params: models)
    return Harbour(tmp_path)
