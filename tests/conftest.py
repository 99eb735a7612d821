import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image, ImageDraw

from tests.chat_server import KEY, serving
from tests.fakes import FakeModels, scene

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # tests import MLflow before SkyTally does
os.environ["DO_NOT_TRACK"] = "1"  # and Prefect

# With all the libraries loaded, each of the collector's full passes takes most of a second.
gc.set_threshold(50_000, 20, 20)

_DATA = os.environ.get("SKYTALLY_TEST_DATA")


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """No test sees the developer's cache, key or server."""
    for name in list(os.environ):
        if name.startswith(
            ("SKYTALLY_", "OPENAI_", "MLFLOW_TRACKING_", "MLFLOW_EXPERIMENT_", "DVC_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def test_data():
    if not _DATA:
        pytest.skip("SKYTALLY_TEST_DATA does not name the folder of real imagery")
    return Path(_DATA).resolve()


@pytest.fixture
def models(monkeypatch):
    fakes = FakeModels()
    monkeypatch.setattr("skytally.api.Backends", lambda params: fakes)
    return fakes


@pytest.fixture
def server(monkeypatch):
    with serving() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield running


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    folder.mkdir()
    Image.fromarray(scene("red", "blue", "red")).save(folder / "a.png")
    Image.fromarray(scene("green", "blue")).save(folder / "b.png")
    return folder


@pytest.fixture(scope="session")
def shapes():
    """A drawing that real models can segment."""
    ground = np.random.default_rng(0).normal((90, 110, 80), 6, (300, 420, 3))
    image = Image.fromarray(ground.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.ellipse((20, 10, 110, 100), "white")
    draw.rectangle((130, 160, 200, 280), "red")
    draw.polygon([(240, 20), (400, 40), (300, 140)], "blue")
    draw.ellipse((330, 230, 400, 290), "yellow")
    return np.array(image)
