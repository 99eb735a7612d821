import csv
import json

import numpy as np
import pytest
from pycocotools.coco import COCO

import skytally
from skytally.core.errors import ImageError
from tests.fakes import BlobSegmenter, scene

WITH_MODEL = skytally.load_params(overrides={"count.counter": "openai", "count.model": "any"})
MASKERS = [("default", "segmenter"), ("paper", "proposer")]


def rows(folder):
    with (folder / "counts.csv").open(newline="", encoding="utf-8") as file:
        return [tuple(row) for row in csv.reader(file)][1:]


def test_the_public_names_all_resolve():
    assert all(getattr(skytally, name).__name__ == name for name in skytally.__all__)
    assert not hasattr(skytally, "Pipeline")


def test_vote_finds_the_classes_and_writes_all_outputs(models, images, tmp_path):
    result = skytally.detect(images, classes=" Red ,blue, heron", out=tmp_path)

    assert result.totals == {"Red": 2, "blue": 2, "heron": 0}
    assert rows(tmp_path) == [
        *[("a.png", "Red", "2", "ok"), ("a.png", "blue", "1", "ok"), ("a.png", "heron", "0", "ok")],
        *[("b.png", "Red", "0", "ok"), ("b.png", "blue", "1", "ok"), ("b.png", "heron", "0", "ok")],
    ]
    coco = COCO(tmp_path / "objects.json")
    assert [category["name"] for category in coco.cats.values()] == ["Red", "blue", "heron"]
    reds = coco.loadAnns(coco.getAnnIds(imgIds=1, catIds=1))
    assert sorted(red["bbox"] for red in reds) == [[35, 30, 10, 10], [75, 30, 10, 10]]
    assert [coco.annToMask(red).sum() for red in reds] == [red["area"] for red in reds] == [100] * 2
    assert coco.dataset["info"]["params"]["precision"] == "fp32"


def test_arrays_work_like_files(models):
    pixels = scene("red", "red")
    assert skytally.detect(pixels, classes=["red"]).images[0].counts == {"red": 2}
    (image,) = skytally.detect({"plot 7": pixels}, classes=["red"]).images
    assert (image.name, image.size_wh) == ("plot 7", (180, 70))
    assert np.array_equal(image.objects.mask(0) | image.objects.mask(1), pixels.any(axis=2))


def test_the_open_settings_draw_on_the_vocabulary(models):
    pixels = scene("red", "blue", "green")
    assert skytally.detect(pixels, everything=True).totals == {"car": 1, "ship": 1, "tree": 1}
    assert skytally.detect(pixels, subclass="Means of Transport").totals == {"car": 1, "ship": 1}


@pytest.mark.parametrize(("method", "role"), MASKERS)
def test_a_new_instruction_reruns_neither_image_model(models, images, method, role):
    params = skytally.load_params(method=method)
    skytally.detect(images, classes="red", params=params)
    spent = getattr(models, role).calls, models.embedder.image_calls
    models.embedder.texts.clear()
    assert skytally.detect(images, classes="blue", params=params).totals == {"blue": 2}
    assert (getattr(models, role).calls, models.embedder.image_calls) == spent
    assert all(spent)
    assert ["blue" in text for text in models.embedder.texts] == [True] * len(
        params.match.templates
    )


@pytest.mark.parametrize(("method", "role"), MASKERS)
def test_another_model_or_crop_is_not_served_from_the_cache(models, method, role):
    pixels, masker = scene("red"), getattr(models, role)

    def calls(overrides=None):
        masker.calls = models.embedder.image_calls = 0
        params = skytally.load_params(method=method, overrides=overrides or {})
        skytally.detect(pixels, classes="red", params=params)
        return masker.calls, models.embedder.image_calls

    cold = calls()
    assert all(cold)
    assert calls({"embed.context": 20}) == (0, cold[1])
    masker.fingerprint = models.embedder.fingerprint = "other"
    assert calls() == cold


def test_an_interrupted_batch_resumes_to_the_same_bytes(models, images, tmp_path, monkeypatch):
    models.segmenter.interrupt_at = 2
    with pytest.raises(KeyboardInterrupt):
        skytally.detect(images, classes="red,blue", out=tmp_path / "resumed")
    skytally.detect(images, classes="red,blue", out=tmp_path / "resumed")
    resumed, models.segmenter = models.segmenter.calls, BlobSegmenter()

    monkeypatch.setenv("SKYTALLY_CACHE", str(tmp_path / "cold"))
    skytally.detect(images, classes="red,blue", out=tmp_path / "whole")
    assert resumed == models.segmenter.calls + 1
    for name in ("objects.json", "counts.csv", "report.html", "finder.npz"):
        assert (tmp_path / "resumed" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()


def test_a_bad_file_fails_alone_and_is_not_a_zero(models, images, tmp_path):
    (images / "a.png").write_bytes(b"not a picture")
    result = skytally.detect(images, classes="blue", out=tmp_path)

    assert [image.counts for image in result.images] == [None, {"blue": 1}]
    assert rows(tmp_path) == [("a.png", "blue", "", "failed"), ("b.png", "blue", "1", "ok")]
    written = json.loads((tmp_path / "objects.json").read_text())
    assert [image["file_name"] for image in written["images"]] == ["b.png"]
    assert "not an image" in written["failures"][0]["error"]


def test_an_image_with_nothing_in_it_is_a_result(models, tmp_path):
    result = skytally.detect({"dark": scene()}, everything=True, out=tmp_path)
    assert not result.failures
    assert rows(tmp_path) == [("dark", "", "0", "ok")]


@pytest.mark.parametrize("method", ["default", "paper"])
def test_given_counts_decide_how_many(models, method):
    result = skytally.detect(
        {"x.png": scene("blue", "red", "red", "green")},
        classes="red,green",
        counts={"x": {"Reds": 1, "green": 1, "blue": 1}},
        params=skytally.load_params(method=method),
    )
    objects = result.images[0].objects
    boxes = dict(zip(objects.labels, objects.boxes_xywh[:, 0], strict=True))
    assert len(objects) == 2
    assert boxes["green"] == 95
    assert boxes["red"] in (55, 75)


def test_the_papers_method_scores_by_cosine_with_its_own_template(models):
    params = skytally.load_params(method="paper")
    result = skytally.detect(
        {"x": scene("red")}, classes="red", counts={"x": {"red": 1}}, params=params
    )
    assert models.embedder.texts == ["an image of a red"]
    assert result.images[0].objects.scores.tolist() == pytest.approx([1.25**-0.5], abs=1e-5)


def test_the_papers_method_takes_its_counts_from_vote_if_there_are_none(models, images):
    params = skytally.load_params(method="paper")
    assert skytally.detect(images, classes="red,heron", params=params).totals == {
        "red": 2,
        "heron": 0,
    }


def test_more_counted_than_masked_is_said(models, caplog):
    (image,) = skytally.detect({"x": scene("red")}, classes="red", counts={"x": {"red": 9}}).images
    assert (image.counts, image.expected) == ({"red": 1}, {"red": 9})
    assert "9 objects were counted, but there were masks for only 1" in caplog.text


def test_a_class_that_the_counts_never_name_is_said(models, caplog):
    skytally.detect({"x": scene("red")}, classes="scarlet", counts={"x": {"red": 1}})
    assert "never names 'scarlet'" in caplog.text


def test_a_language_model_follows_free_text_and_is_asked_once(models, images, tmp_path):
    models.counter.replies = [
        '{"objects": [{"name": "Red", "count": 2}]}',
        '{"reds": 0, "blue": 1}',
    ]
    for _ in range(2):
        result = skytally.detect(
            images, instruction="bright things", rules="No green.", params=WITH_MODEL, out=tmp_path
        )
    assert [image.counts for image in result.images] == [{"red": 2}, {"blue": 1, "red": 0}]
    assert len(models.counter.requests) == 2
    assert "bright things" in models.counter.requests[0].prompt
    assert "No green." in models.counter.requests[0].prompt
    assert json.loads((tmp_path / "objects.json").read_text())["images"][0]["input_tokens"] == 100


def test_an_unreadable_reply_is_cached_but_a_transport_failure_is_not(models, images):
    models.counter.replies = ["I'm sorry, I can't help.", ImageError("HTTP 500"), '{"blue": 1}']
    first, second = (skytally.detect(images, classes="blue", params=WITH_MODEL) for _ in range(2))
    assert [image.counts for image in first.images] == [None, None]
    assert [image.counts for image in second.images] == [None, {"blue": 1}]
    assert "refused" in second.images[0].error


def test_proposals_written_once_can_stand_in_for_the_proposer(models, images, tmp_path):
    skytally.propose(images, out=tmp_path / "proposals.json")
    models.proposer = models.segmenter.outliner = None
    result = skytally.detect(images, classes="red,blue", proposals=tmp_path / "proposals.json")
    assert result.totals == {"red": 2, "blue": 2}


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_given_mask_that_is_empty_stands_for_its_box(models, tmp_path, method):
    empty = {"size": [70, 180], "counts": [70 * 180]}
    boxes = [[35, 30, 10, 10], [180, 70, 0, 0]]
    entry = {"bboxes": boxes, "scores": [0.9, 0.9], "segmentations": [empty, empty]}
    (path := tmp_path / "proposals.json").write_text(json.dumps({"a": entry}))
    params = skytally.load_params(method=method)
    result = skytally.detect({"a": scene("red")}, classes="red", proposals=path, params=params)
    assert result.images[0].objects.boxes_xywh.tolist() == boxes[:1]


def test_max_masks_keeps_the_best_and_says_so(models, caplog):
    caplog.set_level("INFO", "skytally")
    params = skytally.load_params(overrides={"propose.max_masks": 2})
    (image,) = skytally.propose(scene("red", "red", "red"), params=params).images
    assert image.objects.scores.tolist() == [1, 0.99]
    assert "keeps 2 of 3" in caplog.text


def test_propose_never_overwrites_an_image_or_a_good_file_with_nothing(models, images, tmp_path):
    with pytest.raises(skytally.InputError, match="is an input"):
        skytally.propose(images, out=images / "a.png")
    (tmp_path / "labels.json").write_text('{"images": [], "annotations": []}')
    with pytest.raises(skytally.InputError, match="would be lost"):
        skytally.propose(images, out=tmp_path / "labels.json")
    earlier = tmp_path / "proposals.json"
    skytally.propose(images, out=earlier)
    good = earlier.read_text()
    with pytest.raises(skytally.InputError, match="is left as it was"):
        skytally.propose(tmp_path / "typo.png", out=earlier)
    assert earlier.read_text() == good


@pytest.mark.parametrize(
    ("asked", "remedy"),
    [
        ({"instruction": "fuel stores"}, "--classes"),
        ({"classes": "red", "rules": ["Only large ones."]}, "leave --rule out"),
        ({"subclass": "musical instrument"}, "sports field"),
    ],
)
def test_vote_refuses_what_it_cannot_honour_before_any_model_runs(models, images, asked, remedy):
    with pytest.raises(skytally.InputError, match=remedy) as error:
        skytally.detect(images, **asked)
    assert "count.counter" in str(error.value)
    assert models.segmenter.calls == 0


def test_an_outline_replaces_the_setting_and_export_keeps_it(models, images, tmp_path):
    def stored(name):
        return json.loads((tmp_path / name / "objects.json").read_text())["info"]["params"]

    params = skytally.load_params(overrides={"layers.outline": "pixels"})
    with pytest.raises(skytally.InputError, match="'round' is not an outline; choose from simpl"):
        skytally.detect(images, classes="red", outline="round")
    assert models.segmenter.calls == 0
    skytally.detect(images, classes="red", params=params, outline="box", out=tmp_path / "first")
    assert skytally.export(tmp_path / "first", out=tmp_path / "same").params.layers.outline == "box"
    skytally.export(tmp_path / "first", out=tmp_path / "other", outline="point")
    assert stored("other") == stored("first") | {"layers": {"outline": "point"}}
