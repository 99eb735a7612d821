"""Code that changes a model's output changes its cache key."""

import shutil
from pathlib import Path

import grimp
import pytest
import torch

import skytally
from skytally import cache
from skytally.models import fingerprints
from skytally.models.chat.local import LocalChat
from skytally.models.chat.served import OpenAIChat
from skytally.models.detectors import find_detector
from skytally.models.embedders import TransformersEmbedder
from skytally.models.entailers import TransformersEntailer
from skytally.models.hardware import Hardware
from skytally.models.sam2.proposers import TransformersSam2
from skytally.models.sam2.segmenter import Sam2Segmenter
from skytally.models.siglip.embedder import SiglipEmbedder
from skytally.params.recognition import EmbedParams, ProposeParams

CPU = Hardware("cpu", "int8")
BACK_ENDS = {
    "sam2.proposers": lambda name, hardware: TransformersSam2(ProposeParams(model=name), hardware),
    "sam2.segmenter": lambda name, hardware: Sam2Segmenter(
        BACK_ENDS["sam2.proposers"](name, hardware), name, hardware
    ),
    "siglip.embedder": lambda name, hardware: SiglipEmbedder(EmbedParams(model=name), hardware),
    "embedders": lambda name, hardware: TransformersEmbedder(EmbedParams(model=name), hardware),
    "detectors": lambda name, hardware: find_detector(name, hardware.device),
    "entailers": lambda name, hardware: TransformersEntailer(name, hardware.device),
    "chat.local": LocalChat,
}
# Stated here again, so that a longer list in the source fails.
HARMLESS = (
    "skytally.models.backends",
    *("skytally.cache", "skytally.params", "skytally.models.fingerprints"),
    *("skytally.core.errors", "skytally.core.files", "skytally.core.progress"),
    *("skytally.core.extras", "skytally.models.chat.allowance"),
)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text('{"model_type": "owlv2"}')
    return str(tmp_path / "model")


@pytest.fixture
def source_copy(tmp_path, monkeypatch):
    """Fingerprints are taken from a copy of the source, read anew each time."""
    installed, ignore = Path(skytally.__file__).parent, shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(installed, tmp_path / "skytally", ignore=ignore)
    monkeypatch.setattr(cache, "_SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(fingerprints, "code_digest", cache.code_digest.__wrapped__)
    return copy


@pytest.fixture(scope="module")
def import_graph():
    graph = grimp.build_graph("skytally", cache_dir=None)
    for module in [name for name in graph.modules if name.startswith(HARMLESS)]:
        graph.remove_module(module)
    return graph


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_an_edit_to_any_module_that_a_back_end_imports_changes_its_fingerprint(
    back_end, model, source_copy, import_graph
):
    module = f"skytally.models.{back_end}"
    seen = {BACK_ENDS[back_end](model, CPU).fingerprint}
    for imported in {module, *import_graph.find_upstream_modules(module)}:
        path = source_copy.parent.joinpath(*imported.split("."))
        with open(path / "__init__.py" if path.is_dir() else f"{path}.py", "a") as file:
            file.write("edited = True\n")
        fingerprint = BACK_ENDS[back_end](model, CPU).fingerprint
        assert fingerprint not in seen, imported
        seen.add(fingerprint)


def test_a_fingerprint_is_the_same_on_another_machine(model, request, monkeypatch):
    def all_fingerprints(hardware):
        return [build(model, hardware).fingerprint for build in BACK_ENDS.values()]

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_vnni": True})
    here = all_fingerprints(CPU)
    for file in request.getfixturevalue("source_copy").rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\r", b"").replace(b"\n", b"\r\n"))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert all_fingerprints(CPU) == all_fingerprints(Hardware("cuda:1", "int8")) == here


def test_a_served_model_keeps_the_fingerprint_that_its_paid_replies_are_cached_under():
    assert OpenAIChat("gpt-4o").fingerprint == cache.digest("openai", "api.openai.com/v1", "gpt-4o")
