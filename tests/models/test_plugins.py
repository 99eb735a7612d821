import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import skytally
from skytally.models.backends import Backends
from tests.fakes import BlobSegmenter, scene
from tests.pipeline.project import ROOT, fill_project

ROLES = ("count.counter", "propose.backend", "embed.backend")
OWN = dict.fromkeys(ROLES, "tests.own_models:Squares")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "plugins")]:
        del sys.modules[name]


def mine(method):
    forget()
    body = f"from tests.own_models import Squares\n\nclass Mine(Squares):\n    {method}\n"
    Path("mine.py").write_text(body)
    return "mine:Mine"


def detect(settings=None, method="paper", **asked):
    params = skytally.load_params(method=method, overrides=OWN | (settings or {}))
    asked = asked or {"classes": "car, ship"}
    return skytally.detect({"a": scene("red", "blue", "red")}, params=params, **asked)


@pytest.mark.parametrize("method", ["paper", "default"])
@pytest.mark.parametrize("asked", [{"classes": "car, ship"}, {"everything": True}])
def test_own_models_count_propose_and_embed(monkeypatch, method, asked):
    monkeypatch.setattr(Backends, "segmenter", BlobSegmenter())
    (image,) = detect(method=method, **asked).images
    found = sorted(zip(image.objects.boxes_xywh[:, 0], image.objects.labels, strict=True))
    assert found == [(35, "car"), (55, "ship"), (75, "car")]


def test_a_result_is_cached_until_the_code_changes():
    for number in (1, 2):
        name = mine(
            f"def count(self, *_): open('calls', 'a').write('x'); return {{'car': {number}}}"
        )
        for _ in range(2):
            assert detect({"count.counter": name}).totals == {"car": number, "ship": 0}
    assert Path("calls").read_text() == "xx"


@pytest.mark.parametrize(
    ("role", "method", "cause"),
    [
        ("count.counter", "def count(self, *_): return 3", "`count` gave 3"),
        ("embed.backend", "def embed_images(self, crops): return [[1, 0]]", "one vector for each"),
    ],
)
def test_a_value_of_the_wrong_form_stops_the_run(role, method, cause):
    with pytest.raises(skytally.ModelError, match=cause):
        detect({role: mine(method)})


@pytest.mark.parametrize(
    ("role", "method", "cause"),
    [
        ("count.counter", "def count(self, *_): return {'car': -1}", "whole number"),
        (
            "propose.backend",
            "def propose(self, pixels): yield pixels[:9, :, 0], 1",
            "shape (9, 180)",
        ),
    ],
)
def test_a_wrong_value_fails_its_image(role, method, cause):
    assert cause in detect({role: mine(method)}).images[0].error


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere:Thing", "can't be imported"),
        ("json:Thing", "can't be imported"),
        ("json:JSONDecoder", "has no method `count`"),
        ("mine.py", "your own module:Class"),
    ],
)
def test_a_wrong_name_says_what_to_give(name, cause):
    with pytest.raises(skytally.SkyTallyError, match=cause):
        detect({"count.counter": name})


def test_the_manuals_example_runs_as_it_is_written():
    section = (ROOT / "docs/api.md").read_text().partition("## Your own models")[2]
    plugin, program = re.findall(r"```python\n(.*?)```", section, re.S)[:2]
    fill_project(Path("project"))
    shutil.copytree("project/data", "harbors")
    Path("plugins").mkdir()
    Path("plugins/mine.py").write_text(plugin)
    Path("program.py").write_text(program)
    scores = runpy.run_path("program.py")["scores"]
    (model,) = scores.models.values()
    assert model.scores["presence"].value == 50
    assert model.scores["quantity"].abstained > 0
    assert json.loads(Path("scores/scores.json").read_text())["models"].keys() == {
        "plugins.mine:Optimist"
    }
