"""`finder.npz` among a result's files."""

import numpy as np
import pytest

import skytally


def test_it_is_written_without_a_pickle_and_export_keeps_it(models, images, tmp_path):
    result = skytally.detect(images, classes="car", out=tmp_path / "out")
    with np.load(tmp_path / "out/finder.npz", allow_pickle=False) as stored:
        assert dict(stored)["labels"].tolist() == ["car"]
    exported = skytally.export(tmp_path / "out", out=tmp_path / "again")
    files = [(tmp_path / name / "finder.npz").read_bytes() for name in ("out", "again")]
    assert files == [result.finder, result.finder] == [exported.finder, exported.finder]


def test_a_run_may_use_the_one_in_its_own_folder(models, images, tmp_path):
    out = tmp_path / "out"
    first = skytally.detect(images / "a.png", classes="ship", out=out)
    second = skytally.detect(images / "b.png", classes="ship", finder=out / "finder.npz", out=out)
    assert second.totals == {"ship": 1}
    assert (out / "finder.npz").read_bytes() == first.finder


def test_a_run_that_learns_nothing_removes_the_earlier_one_unless_changed(models, images, tmp_path):
    out, paper = tmp_path / "out", skytally.load_params(method="paper")
    learned = skytally.detect(images, classes="car", out=out).finder
    (out / "finder.npz").write_text("mine")
    with pytest.raises(skytally.InputError, match=r"finder\.npz: .*--overwrite"):
        skytally.detect(images, classes="car", params=paper, out=out)
    assert (out / "finder.npz").read_text() == "mine"

    (out / "finder.npz").write_bytes(learned)
    assert skytally.detect(images, classes="car", params=paper, out=out).finder is None
    assert not (out / "finder.npz").exists()
