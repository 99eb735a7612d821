import logging

import pytest

from skytally.core.errors import InputError, StorageError
from skytally.params import load_params
from skytally.pipeline.sync import Mirror, source_of
from tests.pipeline.bucket import object_store
from tests.pipeline.team import files_in


def sync(source, root, params):
    Mirror(source, root, params, root.parent / "project").sync()


@pytest.fixture
def synced(tmp_path):
    def put_and_sync(files, **overrides):
        for name, content in files.items():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / name).write_bytes(content)
        sync(str(tmp_path / "source"), tmp_path / "work", load_params(overrides=overrides))
        return files_in(tmp_path / "work/data")

    return put_and_sync


def test_images_in_any_folder_land_in_one(synced, caplog):
    names = ["a.PNG", "Images/b.jpg", "2026/05/a.png", "2026/05/a.pgw", "Labels.json", "notes.txt"]
    hidden = [".thumbnails/a.png", "__MACOSX/a.png", "._a.png"]
    assert set(synced(dict.fromkeys(names + hidden, b"x"))) == {
        *("images/a.PNG", "images/b.jpg", "images/2026__05__a.png", "images/2026__05__a.pgw"),
        "labels.json",
    }
    assert "1 files are left out, such as notes.txt" in caplog.text


def test_a_path_that_a_setting_names_keeps_its_layout(synced):
    files = dict.fromkeys(["LoveDA/images_png/1.png", "LoveDA/masks_png/1.png"], b"x")
    assert synced(files, **{"qa.path": "./data/LoveDA/"}) == files


def test_the_images_of_a_fixed_set_stay_beside_it(synced):
    files = dict.fromkeys(["theirs/set.jsonl", "theirs/INRIA/1.png"], b"x")
    assert synced(files, **{"qa.path": "data/theirs/set.jsonl"}) == files


def test_the_images_of_examples_stay_beside_them(synced):
    files = dict.fromkeys(["images/a.png", "shown/x.png", "shown/boxes.json"], b"x")
    assert synced(files, **{"instruction.examples": "data/shown/boxes.json"}) == files


def test_only_what_changed_is_copied_and_what_went_goes(synced, tmp_path, caplog):
    synced({"a.png": b"1", "b.png": b"2", "c.png": b"3", "d.png": b"4"})
    (tmp_path / "source/c.png").unlink()
    (tmp_path / "work/data/images/d.png").unlink()
    with caplog.at_level(logging.INFO, "skytally"):
        now = synced({"b.png": b"5"})
    assert now == {"images/a.png": b"1", "images/b.png": b"5", "images/d.png": b"4"}
    assert "3 files, 1 new or changed, 1 gone" in caplog.text


def test_a_link_is_followed_also_when_its_target_changes(synced, tmp_path):
    synced({"a.png": b"1"})
    (tmp_path / "source/b.png").symlink_to(target := tmp_path / "elsewhere.png")
    for content in (b"2", b"34"):
        target.write_bytes(content)
        assert synced({})["images/b.png"] == content


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([], "has no images"),
        (["notes.txt"], "has no images"),
        (["a.png", "images/a.png"], "would both be data/images/a.png; rename one"),
    ],
)
def test_a_source_that_cannot_be_used_is_refused(synced, files, said):
    with pytest.raises(InputError, match=said) as refusal:
        synced(dict.fromkeys(files, b"x"))
    assert not isinstance(refusal.value, StorageError)


def test_a_bucket_that_is_away_loses_nothing(tmp_path, monkeypatch):
    with object_store(monkeypatch) as store:
        store.files.pipe({"team/drop/day 1/a.png": b"1", "team/drop-not/b.png": b"2"})
        sync("s3://team/drop", tmp_path, load_params())
        with store.away(), pytest.raises(StorageError, match="s3://team/drop: can't be copied"):
            sync("s3://team/drop", tmp_path, load_params())
    assert files_in(tmp_path / "data") == {"images/day 1__a.png": b"1"}


def test_the_source_is_the_parameter_then_the_variable_then_data(tmp_path, monkeypatch):
    params = load_params()
    assert source_of(None, tmp_path, params) == str(tmp_path / "data")
    chosen = load_params(overrides={"dataset": "port"})
    assert source_of(None, tmp_path, chosen) == str(tmp_path / "data/port")
    monkeypatch.setenv("SKYTALLY_SOURCE", " s3://team/drop/ ")
    assert source_of("", tmp_path, params) == "s3://team/drop"
    assert source_of("incoming/", tmp_path, params) == str(tmp_path / "incoming")


def test_a_public_bucket_needs_no_credentials(tmp_path, monkeypatch):
    with object_store(monkeypatch) as store, monkeypatch.context() as stranger:
        store.files.pipe("team/drop/a.png", b"1")
        store.files.chmod("team/drop/a.png", "public-read")
        forget_clients = store.files.clear_instance_cache
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            stranger.delenv(name)
        stranger.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
        forget_clients()
        sync("s3://team/drop", tmp_path, load_params())
        forget_clients()
    assert files_in(tmp_path / "data") == {"images/a.png": b"1"}


def test_what_a_setting_names_comes_from_the_project_if_the_source_lacks_it(synced, tmp_path):
    (own := tmp_path / "project/data").mkdir(parents=True)
    for name in ("basins.shp", "basins.dbf", "other.shp"):
        (own / name).write_bytes(b"x")
    got = synced({"a.png": b"x"}, **{"zones.path": "data/basins.shp"})
    assert set(got) == {"images/a.png", "basins.shp", "basins.dbf"}


def test_the_projects_other_data_sets_are_no_part_of_its_data(tmp_path):
    for name in ("images/a.png", "nwpu/images/b.png", "nwpu/benchmark.yaml"):
        (path := tmp_path / "project/data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x")
    sync(str(tmp_path / "project/data"), tmp_path / "work", load_params())
    assert set(files_in(tmp_path / "work/data")) == {"images/a.png"}
