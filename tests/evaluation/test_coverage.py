"""What a run says of itself, and the images for which it says nothing."""

import pytest

import skytally
from skytally.core.errors import InputError
from tests.labelled import data_set, results, saved, shape, slot

SHIP = [("ship", slot(0))]


def run_of(images, *, instruction=None, baseline=None, **more):
    info = {"instruction": instruction, "params": {"baseline": baseline or {}}}
    return data_set(images) | {"info": info} | more


def test_what_detect_writes_is_scored_with_its_failures_and_tokens(score, models, images, tmp_path):
    models.counter.replies = ['{"red": 2, "blue": 5}', "no idea"]
    params = skytally.load_params(overrides={"count.counter": "openai"})
    skytally.detect(images, classes="red, blue", params=params, out=tmp_path / "run")
    squares = [
        (colour, (35 + 20 * i, 30, 10, 10)) for i, colour in enumerate(["red", "blue", "red"])
    ]
    truth = data_set({"b.png": squares[1:2], "a.png": squares}, masks=False)
    for image in truth["images"]:
        image |= {"width": 180, "height": 70}
    found = score(truth, predictions=tmp_path / "run/objects.json")
    assert found.coverage["predictions"] == {
        **{"images": 2, "done": 1, "failed": 1, "missing": 0, "unlabelled": 0}
    }
    blue = found.per_class["blue"]
    assert (blue["count_tp"], blue["count_fp"], blue["count_fn"], blue["box_tp"]) == (1, 4, 1, 1)
    assert found.tokens == {"input": 200, "output": 14}


def test_an_image_that_the_run_lacks_counts_as_missed(score, caplog):
    found = score([SHIP, SHIP], run_of({"folder/1.PNG": SHIP}))
    assert (found.metrics["box_recall"], found.coverage["predictions"]["missing"]) == (50, 1)
    assert "no result for 1 of 2 images, whose objects count as missed: 0.png" in caplog.text


def test_an_image_that_the_truth_lacks_is_an_error_unless_skipped(score):
    run = run_of({"0.png": SHIP, "new.png": SHIP})
    with pytest.raises(InputError, match=r"unknown image new\.png.*--skip-unlabelled"):
        score([SHIP], run)
    found = score([SHIP], run, skip_unlabelled=True)
    assert (found.metrics["box_f1"], found.coverage["predictions"]["unlabelled"]) == (100, 1)


def test_the_stated_instruction_sets_the_setting(score):
    objects = [("vehicle", slot(0)), ("dam", slot(1))]
    asked = {"setting": "open-subclass", "text": "means of transport"}
    found = score([objects], run_of({"0.png": [("car", slot(0))]}, instruction=asked))
    assert (found.setting, found.metrics["box_f1"]) == ("open-subclass", 100)


def test_a_class_that_was_never_asked_for_is_warned_of(score, caplog):
    truth = [[*SHIP, ("dam", slot(1))]]
    run = run_of(
        {"0.png": SHIP}, instruction={"setting": "open-vocabulary", "categories": ["Ships"]}
    )
    assert score(truth, run, classes=["ship"]).metrics["box_f1"] == 100
    assert not caplog.text
    assert score(truth, run).metrics["box_f1"] == 50
    assert "never asked for dam," in caplog.text


@pytest.mark.parametrize(
    ("baseline", "sweep", "threshold"),
    [
        (None, None, None),
        ({"method": "lae-label", "threshold": 0.02}, None, None),
        ({"method": "detector", "threshold": 0.02}, None, 0.12),
        ({"method": "detector", "threshold": 0.02}, False, None),
        ({"method": "detector", "threshold": None}, None, None),
    ],
)
def test_a_baseline_with_scores_is_swept_from_a_floor_that_was_set(
    score, baseline, sweep, threshold
):
    run = run_of({"0.png": [("ship", slot(0), 0.9), ("ship", slot(1), 0.1)]}, baseline=baseline)
    found = score([SHIP], run, settings={"sweep": sweep})
    assert (found.threshold, found.metrics["count_precision"]) == (
        threshold,
        100 if threshold else 50,
    )


def test_missing_and_unreadable_counts_are_missed_and_told_apart(score, tmp_path, caplog):
    for name, content in {"0": {"ship": 1}, "1": {"ship": "many"}, "other": {}}.items():
        saved(tmp_path / f"counts/{name}.json", content)
    found = score([SHIP] * 4, counts=tmp_path / "counts")
    assert found.metrics["count_recall"] == 25
    assert [*found.coverage["counts"].values()] == [4, 1, 1, 2, 1]
    assert "1.json: the count of 'ship'" in caplog.text


def test_proposals_are_scored_beside_predictions_and_serve_one_object_each(score, tmp_path):
    entry = {"bboxes": [slot(0)], "scores": [1], "segmentations": [shape(slot(0))["segmentation"]]}
    proposals = saved(tmp_path / "p.json", {"0.png": entry})
    found = score([SHIP * 2, SHIP * 2], [SHIP * 2, SHIP * 2], proposals=proposals)
    assert (found.metrics["box_f1"], found.metrics["proposal_recall"]) == (100, 25)
    assert found.coverage["proposals"]["missing"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [9, 9, -5, 5]}, "negative width"),
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, "fractions of the image"),
        ({"label": "a\0b"}, "can't be a label"),
    ],
)
def test_predictions_that_cannot_be_meant_are_refused(score, change, cause):
    with pytest.raises(InputError, match=cause):
        score([SHIP], [results([SHIP])[0] | change])


def test_corners_in_place_of_sizes_are_warned_of(score, caplog):
    score([SHIP], [results([SHIP])[0] | {"bbox": [100, 0, 110, 10]}])
    assert "1 of 1 boxes lie mostly outside" in caplog.text


def test_inputs_that_give_no_figure_are_refused(score, monkeypatch):
    with pytest.raises(InputError, match="nothing to score"):
        score([SHIP])
    with pytest.raises(InputError, match="none of the truth's images"):
        score([SHIP], counts={"other.png": {"ship": 1}})
    twins = data_set({"a.png": SHIP, "b.png": SHIP})
    twins["images"][1]["file_name"] = "a.png"
    with pytest.raises(InputError, match=r"2 images are called a\.png"):
        score(twins, [SHIP])
    monkeypatch.setattr("skytally.evaluation.inputs.MAX_PAIRS", 3)
    with pytest.raises(InputError, match="limit of 3 pairs"):
        score([SHIP * 2], [SHIP * 2])
