import os
import shutil
import weakref

import pytest

from skytally import ModelError, Params
from skytally.models.chat import read_chat_name
from skytally.models.weights import PINNED_REVISIONS, Checkpoint, Weights, load_once


def test_a_folder_is_known_by_its_content_and_not_its_place(tmp_path):
    first = tmp_path / "first"
    first.mkdir()
    (first / "config.json").write_text("{}")
    (first / "model.safetensors").write_text("1")
    second = shutil.copytree(first, tmp_path / "second")
    assert Weights.find(str(first)).identity == Weights.find(str(second)).identity
    (second / "model.safetensors").write_text("2")
    assert Weights.find(str(first)).identity != Weights.find(str(second)).identity


def test_a_large_file_that_is_replaced_is_hashed_again(tmp_path):
    old, new = tmp_path / "old.pt", tmp_path / "new.pt"
    old.write_bytes(b"1" * 2**20)
    before = Checkpoint.find(str(old))
    new.write_bytes(b"2" * 2**20)
    os.utime(new, (1, 1))
    new.replace(old)
    assert Checkpoint.find(str(old)) != before


def test_a_default_models_name_means_its_pinned_revision(monkeypatch):
    def in_the_cache(repository, name, revision):
        return f"/hub/{revision}/{name}"

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", in_the_cache)
    params = Params()
    candidate = read_chat_name(params.answer.blind_model).model
    for name in (params.propose.model, params.embed.model, params.judge.entailer, candidate):
        assert Weights.find(name).commit == PINNED_REVISIONS[name]
        assert Weights.find(f"{name}@other").commit == "other"


def test_a_role_frees_its_model_before_it_loads_another():
    class Model:
        def __init__(self):
            self.cycle = self

    first = weakref.ref(load_once("test", "first", Model))
    assert load_once("test", "first", Model) is first()
    assert load_once("test", "second", lambda: first() is None)


def test_a_missing_model_names_the_place_and_the_remedy(tmp_path):
    for find in (Weights.find, Checkpoint.find):
        with pytest.raises(ModelError, match=r"nowhere: .*local copy"):
            find(str(tmp_path / "nowhere"))


@pytest.mark.weights
def test_a_hub_model_is_known_by_its_commit():
    name = "facebook/sam2.1-hiera-tiny"
    weights = Weights.find(name)
    assert len(weights.commit) == 40
    assert Weights.find(f"{name}@{weights.commit}") == weights
    assert Checkpoint.find(f"hf://{name}/config.json").identity.endswith(weights.commit)
