import json

import pytest

import skytally
from skytally import InputError
from tests.fakes import scene
from tests.recognition.baselines.running import boxes, detect

IDS = {
    "images": [
        {"id": 7, "file_name": "val/b.png", "width": 180, "height": 70},
        {"id": 3, "file_name": "val/a.png", "width": 180, "height": 70},
    ],
    "categories": [{"id": 0, "name": "ship"}, {"id": 1, "name": "pier"}, {"id": 2, "name": "car"}],
    "annotations": [{"id": 1, "image_id": 7, "category_id": 2, "bbox": [1, 1, 5, 5]}],
}
SHIP = {"image_id": 3, "category_id": 0, "bbox": [170.5, 2, 12, 4], "score": 0.01}
PIER = SHIP | {"category_id": 1, "bbox": [5, 6, 7, 8], "score": 0.5}


@pytest.fixture
def run(models, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/labels.json").write_text(json.dumps(IDS))

    def run(results, inputs=images, settings=None, **asked):
        (tmp_path / "theirs.json").write_text(json.dumps(results))
        settings = {"baseline.path": "theirs.json"} | (settings or {})
        return detect("results", inputs, settings, **(asked or {"everything": True}))

    return run


def test_ids_are_those_of_the_labels_and_objects_stay_as_written(run):
    first, second = run([SHIP, PIER]).images
    assert boxes(first) == [("ship", 170.5, 2, 12, 4), ("pier", 5, 6, 7, 8)]
    assert first.objects.scores.tolist() == [0.01, 0.5]
    assert second.counts == {}


def test_only_the_classes_asked_for_are_kept(run):
    assert run([SHIP, PIER], classes="Piers").totals == {"Piers": 1}
    assert run([SHIP, PIER], classes="car").totals == {"car": 0}


def test_labels_of_another_name_are_never_dropped_in_silence(run, caplog):
    barge = PIER | {"label": "barge"}
    assert run([SHIP, barge], classes="ship,pier,car").totals == {"ship": 1, "pier": 0, "car": 0}
    assert "not asked for: 'barge'" in caplog.text
    with pytest.raises(InputError, match="names none of 'ship', only 'barge'"):
        run([barge], classes="ship")


@pytest.mark.parametrize(
    ("result", "settings", "cause"),
    [
        (SHIP | {"image_id": 4}, {}, "lacks its image 4; set baseline.ids"),
        (SHIP | {"category_id": 3}, {}, "category_id 3"),
        (SHIP, {"baseline.ids": "typo.json"}, "no typo.json .* set baseline.ids"),
        (SHIP, {"baseline.ids": None}, "only ids"),
        (SHIP, {"baseline.path": "typo.json"}, "typo.json: No such file"),
    ],
)
def test_what_cannot_be_joined_stops_the_run(run, result, settings, cause):
    with pytest.raises(InputError, match=cause):
        run([result], settings=settings)


@pytest.mark.parametrize(
    ("box", "inputs", "cause"),
    [
        ([5, 6, 7, 8], {"c.png": scene()}, "no entry for this image"),
        ([5, 6, 7, 8], {"a.png": scene()[:50]}, "another size"),
        ([5, 6, -2, 8], {"a.png": scene()}, "inverted"),
        ([5, 600, 7, 8], {"a.png": scene()}, "outside"),
    ],
)
def test_results_that_do_not_fit_an_image_fail_it(run, box, inputs, cause):
    assert cause in run([SHIP | {"bbox": box}], inputs).images[0].error


def test_an_earlier_run_comes_back_with_its_masks_and_its_failures(run, images, tmp_path):
    inputs = {"a.png": images / "a.png", "b.png": tmp_path / "missing.png"}
    earlier = skytally.detect(inputs, classes="red", out=tmp_path / "out").images[0]
    content = json.loads((tmp_path / "out/objects.json").read_text())
    first, second = run(content, settings={"baseline.ids": None}).images
    assert (boxes(first), first.objects.masks) == (boxes(earlier), earlier.objects.masks)
    assert "lists it as failed: no such file" in second.error


def test_the_authors_results_pass_through_unchanged(models, test_data):
    dior = test_data / "dior-mini"
    theirs = dior / "predictions/open_vocabulary.json"
    settings = {"baseline.path": str(theirs), "baseline.ids": str(dior / "annotations.json")}
    result = detect("results", dior / "images", settings, everything=True)
    ours = [mask["counts"] for image in result.images for mask in image.objects.masks]
    written = [one["segmentation"]["counts"] for one in json.loads(theirs.read_text())]
    assert sorted(ours) == sorted(written)
