"""`dvc.yaml` must list all that can change a stage's result, or DVC calls stale results current."""

import json
import pkgutil
import shutil
import sys
import threading
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import grimp
import pytest

import skytally
from skytally.cli.main import main
from skytally.core.files import read_yaml
from skytally.models.fingerprints import modules_behind
from skytally.params import Params
from skytally.params.recognition import CountParams, MatchParams
from skytally.pipeline.code import PACKAGE, code_of_stages
from skytally.pipeline.layout import FINDER, MASKS
from tests.fakes import FakeModels, ScriptedChat
from tests.pipeline.project import ROOT, fill_project, set_params
from tests.recognition.test_examples import FIRST, write_examples

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
# The stages with no output only log, and `precision` reruns only when its setting changes.
CHECKED = [
    name for name, stage in STAGES.items() if "outs" in stage and name not in ("code", "precision")
]
BACK_ENDS = {
    "counter": ["chat"],
    "chat": ["chat"],
    "proposer": ["sam2"],
    "segmenter": ["sam2", "dinov2"],
    "embedder": ["embedders", "siglip"],
    "detector": ["detectors"],
    "entailer": ["entailers"],
}
READ_BUT_NOT_LISTED = {
    "check": {"match"},  # only to refuse examples or a finder that the method would not use
    "embed": {"propose"},  # `max_masks`, which the stored masks already keep to
    "qa-answer": {"baseline"},  # only to switch it off
    "count": {"evaluate", "match"},  # only to refuse a bad mapping early, and to set up the engine
    "learn": {"instruction"},  # the examples' and the finder's files, whose digests it depends on
    "propose": {"learn", "embed"},  # which `learn` stores if the method reads them
}


class AnyChat(ScriptedChat):
    def generate(self, request):
        keys = (request.schema or {}).get("properties", ())
        sound = {"reason": "", "fault": "none"}  # screening numbers its pairs
        self.replies.append(json.dumps({key: sound if key.isdigit() else 1 for key in keys}))
        return super().generate(request)


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """The files whose functions each stage calls, the settings it reads, and its models' roles."""
    for module in pkgutil.walk_packages(skytally.__path__, "skytally."):
        if not module.name.startswith(("skytally.models.", "skytally.__main__")):
            import_module(module.name)  # now, so that importing is not taken for running
    seen, current = defaultdict(lambda: defaultdict(set)), [None]

    def on_call(frame, event, argument):
        seen[current[0]]["files"].add(frame.f_code.co_filename)

    def noting(kind, names, prefix=""):
        def get(self, name):
            if name in names:
                seen[current[0]][kind].add(prefix + name)
            return object.__getattribute__(self, name)

        return get

    fill_project(root := tmp_path_factory.mktemp("project"))
    (root / "data/images/a.pgw").write_text("1\n0\n0\n-1\n500000\n5000000\n")
    write_examples(root / "data/shown.json", [("a.png", "car", FIRST)])
    settings = {"scene.tile_size": 100, "scene.crs": "EPSG:32633", "count.counter": "openai"}
    settings |= {
        "instruction.examples": "data/shown.json",
        "answer.candidates": ["skytally", "x:y"],
    }
    settings["zones.path"] = "data/wards.geojson"
    shutil.copy(ROOT / "tests/releases/0.1/wards.geojson", root / "data")
    settings |= dict.fromkeys(("ask.model", "describe.model", "curate.model"), "x:y")
    set_params(root, settings | {"qa.tracks": ["labels"]})
    models = FakeModels(counter=AnyChat(), chats={"x:y": AnyChat()})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("SKYTALLY_CACHE", str(root / "cache"))
        for module in ("models.backends", "evaluation.api", "pipeline.qa_stages"):
            patch.setattr(f"skytally.{module}.Backends", lambda params: models, raising=False)
        patch.setattr(Params, "__getattribute__", noting("params", set(Params.model_fields)))
        patch.setattr(FakeModels, "__getattribute__", noting("roles", BACK_ENDS), raising=False)
        for name, section in (("count", CountParams), ("match", MatchParams)):
            keys = noting("keys", set(section.model_fields), f"{name}.")
            patch.setattr(section, "__getattribute__", keys)

        def run(stage):
            current[0] = stage
            sys.settrace(on_call), threading.settrace(on_call)
            try:
                return main(["stage", stage])
            finally:
                sys.settrace(None), threading.settrace(None)
                current[0] = None

        for stage in CHECKED:
            assert run(stage) == 0, stage
        shutil.copy(FINDER, "data")
        set_params(root, {"instruction.examples": None, "instruction.finder": "data/finder.npz"})
        assert run("check") == run("learn") == 0
        set_params(root, {"match.scoring": "cosine", "instruction.finder": None})
        for stage in ("learn", "propose", "embed", "match"):
            shutil.rmtree(root / "results" / stage)
            assert run(stage) == 0, stage
        set_params(root, {"qa.tracks": ["descriptions"]})
        run("qa-describe")  # last, since these replies describe nothing
    return seen


def unlisted(stage, files):
    listed = code_of_stages()[stage]
    assert f"results/code/{stage}.sha256" in STAGES[stage]["deps"]
    assert all(path.exists() for path in listed)
    return sorted(str(file) for file in files if not any(map(file.is_relative_to, listed)))


@pytest.mark.parametrize("stage", CHECKED)
def test_all_code_that_a_stage_runs_is_listed(used, stage):
    files = [path for path in map(Path, used[stage]["files"]) if path.is_relative_to(PACKAGE)]
    assert len(files) > 5
    assert unlisted(stage, (f for f in files if not f.is_relative_to(PACKAGE / "cli"))) == []


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("skytally", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize("stage", CHECKED)
def test_the_back_ends_behind_its_stand_ins_and_their_precision_are_listed(used, imports, stage):
    roots = [f"skytally.models.{name}" for role in used[stage]["roles"] for name in BACK_ENDS[role]]
    modules = {m for m in imports.modules for root in roots if f"{m}.".startswith(f"{root}.")}
    modules |= {upstream for m in modules for upstream in imports.find_upstream_modules(m)}
    paths = [PACKAGE.joinpath(*module.split(".")[1:]) for module in modules]
    files = [path.with_suffix(".py") for path in paths if not path.is_dir()]
    assert unlisted(stage, files) == []
    assert not roots or "results/precision.txt" in STAGES[stage]["deps"]


@pytest.mark.parametrize("stage", CHECKED)
def test_every_section_of_settings_that_it_reads_is_listed(used, stage):
    listed = {key.partition(".")[0] for key in STAGES[stage].get("params", ())} | {"precision"}
    assert used[stage]["params"] - listed - READ_BUT_NOT_LISTED.get(stage, set()) == set()


@pytest.mark.parametrize("stage", ["learn", "propose", "embed"])
def test_of_a_section_that_is_listed_in_part_it_reads_no_other_key(used, stage):
    assert "match.scoring" in used[stage]["keys"]
    assert used[stage]["keys"] <= set(STAGES[stage]["params"])


@pytest.mark.parametrize(("stage", "module"), [("learn", "learning"), ("propose", "sweeping")])
def test_the_code_in_a_steps_cache_key_is_listed(stage, module):
    """A module may count by its constants alone. The back ends have their own test."""
    modules = [name.split(".")[1:] for name in modules_behind(f"skytally.recognition.{module}")]
    files = [
        PACKAGE.joinpath(*parts).with_suffix(".py") for parts in modules if parts[0] != "models"
    ]
    assert unlisted(stage, files) == []


def test_the_stages_that_ask_models_were_seen_to(used):
    asking = {stage for stage in CHECKED if used[stage]["roles"]}
    assert asking >= {"count", "learn", "propose", "embed", "match", "qa-describe", "qa-answer"}
    assert used["propose"]["roles"] >= {"segmenter", "proposer"}


@pytest.mark.parametrize(
    ("stage", "stored"),
    [("propose", FINDER), ("embed", MASKS), ("match", MASKS), ("match", FINDER)],
)
def test_the_finder_and_the_masks_are_listed_by_the_stages_that_read_them(stage, stored):
    assert any(stored.is_relative_to(path) for path in STAGES[stage]["deps"])
