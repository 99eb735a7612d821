import json

import pytest
from pycocotools.coco import COCO

from skytally import InputError
from tests.fakes import scene
from tests.recognition.baselines.running import WITH_MODEL, boxes, detect

LONG = "red thing with a very long name"


def test_boxes_come_likeliest_first_with_no_masks(models, tmp_path):
    pixels = scene("red", "green", "blue")
    pixels[:, :50] //= 5
    result = detect("detector", {"x": pixels, "y": scene()}, classes="Red,blue", out=tmp_path)

    assert boxes(result.images[0]) == [("blue", 75, 30, 10, 10), ("Red", 35, 30, 10, 10)]
    assert result.images[1].counts == {"Red": 0, "blue": 0}
    written = COCO(tmp_path / "objects.json").dataset
    assert [one["score"] for one in written["annotations"]] == [1, 0.2]
    assert not any("segmentation" in one for one in written["annotations"])
    assert written["info"]["fingerprints"] == {"detector": "squares"}
    assert models.proposer.calls == 0


def test_another_threshold_is_free_but_other_classes_or_weights_are_not(models):
    pixels = scene("red", "green")
    assert detect("detector", pixels, classes="red").totals == {"red": 1}
    lower = detect("detector", pixels, {"baseline.threshold": 0.01}, classes="red")
    assert lower.totals == {"red": 2}
    detect("detector", pixels, classes="green")
    models.detector.fingerprint = "other"
    detect("detector", pixels, classes="red")
    assert models.detector.asked == [["red"], ["green"], ["red"]]


def test_a_class_that_the_detector_cannot_read_stops_the_run(models, images):
    with pytest.raises(InputError, match="too long"):
        detect("detector", images, classes=LONG)


def test_the_model_names_the_classes_and_its_counts_bind_nothing(models, images):
    models.counter.replies = ['{"red": 1, "green": 0, "blue": 9}', '{"objects": []}']
    first, second = detect("named-detector", images, WITH_MODEL, everything=True).images
    assert first.counts == {"red": 2, "blue": 1, "green": 0}
    assert (second.counts, first.input_tokens) == ({}, 100)
    assert models.detector.asked == [["blue", "red"]]


def test_given_counts_name_the_classes_too(models, images):
    counts = {"a": {"red": 1, "blue": 0}, "b": {"blue": 1}}
    result = detect("named-detector", images, classes="red,blue", counts=counts)
    assert result.totals == {"red": 2, "blue": 1}


@pytest.mark.parametrize(
    ("reply", "cause"), [(json.dumps({LONG: 1}), "too long"), ("Sorry.", "refused")]
)
def test_a_bad_name_or_none_fails_only_its_image(models, images, reply, cause):
    models.counter.replies = [reply, '{"blue": 1}']
    first, second = detect("named-detector", images, WITH_MODEL, everything=True).images
    assert cause in first.error
    assert second.counts == {"blue": 1}
