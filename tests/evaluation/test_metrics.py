import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skytally.core.errors import InputError
from tests.labelled import SIZE, data_set, results, saved, slot

CLASSES = ["ship", "pier"]
# On a coarse grid, so that boxes often compete for one object.
BOXES = st.tuples(*map(st.sampled_from, ([0, 2, 4, 30], [0, 2], [8, 10, 12], [10, 20])))
OBJECTS = st.lists(st.tuples(st.sampled_from(CLASSES), BOXES), max_size=5)
SCORED = st.lists(
    st.tuples(st.sampled_from(CLASSES), BOXES, st.sampled_from([-0.1, 0.3, 0.58, 0.9, 1])),
    max_size=6,
)
TRUTH = st.tuples(OBJECTS.filter(bool), OBJECTS, OBJECTS)
CROWDS = st.sampled_from([(), [("0.png", "ship", (0, 0, 20, 30))]])
few = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def labelled(truth, crowds=()):
    return data_set({f"{i}.png": item for i, item in enumerate(truth)}, CLASSES, crowds=crowds)


def test_counts_are_compared_in_each_image_and_averaged_over_classes_with_truth(score):
    truth = data_set(
        {"a.png": [("ship", slot(0))] * 3, "b.png": [("ship", slot(0)), ("pier", slot(1))]},
        ["ship", "pier", "dam"],
    )
    found = score(truth, counts={"a.png": {"ship": 1, "dam": 4}, "b.png": {"Ships": 4, "pier": 1}})
    assert found.metrics == pytest.approx(
        {"count_precision": (40 + 100) / 2, "count_recall": 75, "count_f1": (400 / 9 + 100) / 2}
    )
    assert found.per_class["dam"] == {"truth": 0, "count_tp": 0, "count_fp": 4, "count_fn": 0}


@few
@given(TRUTH, st.tuples(SCORED.filter(bool), SCORED, SCORED), CROWDS, st.sampled_from([2, 100]))
def test_ap_is_that_of_pycocotools_with_equal_scores(score, tmp_path, truth, found, crowds, most):
    content = labelled(truth, crowds)
    ours = score(content, list(found), settings={"max_detections": most}).metrics
    for annotation in content["annotations"]:
        annotation["id"] += 1
    reference = COCO(saved(tmp_path / "reference.json", content | {"info": {}}))
    listed = [
        item | {"score": 1, "category_id": CLASSES.index(item["label"])} for item in results(found)
    ]
    for kind, metric in (("bbox", "box_ap_nc"), ("segm", "mask_ap_nc")):
        scorer = COCOeval(reference, reference.loadRes(listed), kind)
        scorer.params.maxDets = [most]
        scorer.evaluate()
        scorer.accumulate()
        precision = scorer.eval["precision"][0, :, :, 0, 0]
        assert ours[metric] == pytest.approx(100 * precision[precision >= 0].mean(), abs=1e-5)


@few
@given(TRUTH, st.tuples(SCORED, SCORED, SCORED), CROWDS)
def test_miou_is_that_of_dense_masks(score, truth, found, crowds):
    def painted(images):
        pixels = np.zeros((len(CLASSES), 3, *SIZE), bool)
        for image, objects in enumerate(images):
            for label, (x, y, width, height), *_ in objects:
                pixels[CLASSES.index(label), image, x : x + width, y : y + height] = True
        return pixels.reshape(len(CLASSES), -1)

    true, predicted, scored = painted(truth), painted(found), ~painted([[c[1:] for c in crowds]])
    both, either = (true & predicted & scored).sum(1), ((true | predicted) & scored).sum(1)
    metrics = score(labelled(truth, crowds), list(found)).metrics
    expected = np.mean(100 * both[either > 0] / either[either > 0]) if either.any() else None
    assert metrics.get("miou") == pytest.approx(expected, abs=1e-5)


@few
@given(TRUTH, st.tuples(SCORED, SCORED, SCORED), CROWDS)
def test_a_sweep_gives_the_best_of_the_runs_that_drop_low_scores(score, truth, found, crowds):
    content = labelled(truth, crowds)
    cuts = [
        [[item for item in image if item[2] >= cut] for image in found]
        for cut in (-1, 0.3, 0.58, 0.9, 1)
    ]
    best = max((score(content, kept).metrics for kept in cuts), key=lambda item: item["box_f1"])
    assert score(content, list(found), settings={"sweep": True}).metrics == best


def test_a_score_on_a_threshold_is_kept(score):
    found = [[("ship", slot(0), 0.58), ("ship", slot(1), 0.57)]]
    swept = score([[("ship", slot(0))]], found, settings={"sweep": True})
    assert (swept.threshold, swept.metrics["box_f1"]) == (0.58, 100)
    assert score([[("ship", slot(0))]], found).threshold is None


def test_scores_in_percent_are_not_swept(score):
    with pytest.raises(InputError, match="score is above 1"):
        score([[("ship", slot(0))]], [[("ship", slot(0), 80)]], settings={"sweep": True})


def test_matching_is_greedy_in_file_order_and_an_iou_of_one_half_is_enough(score):
    truth = [[("ship", (0, 0, 10, 10)), ("ship", (4, 0, 10, 10))]]
    between, left = ("ship", (1, 0, 10, 10), 0.1), ("ship", (0, 0, 5, 10), 0.9)
    assert score(truth, [[between, left]]).per_class["ship"]["box_tp"] == 1
    assert score(truth, [[left, between]]).per_class["ship"]["box_tp"] == 2


def test_over_a_hundred_objects_in_an_image_are_all_scored(score):
    objects = [("ship", (4 * x, 4 * y, 3, 3)) for x in range(30) for y in range(10)]
    assert set(score([objects], [objects]).metrics.values()) == {100}


def test_each_wrong_box_is_one_error_and_explains_its_object(score):
    truth = [("ship", slot(i)) for i in range(4)] + [("pier", slot(4))]
    right, shifted = ("ship", slot(0)), ("ship", (26, 0, 10, 10))
    found = score([truth], [[right, right, shifted, ("pier", slot(2)), ("ship", slot(5))]])
    assert found.errors == {"Cls": 1, "Loc": 2, "Bkg": 1, "Miss": 2}


def test_what_lies_in_a_crowd_is_neither_right_nor_wrong(score):
    truth = labelled([[("ship", slot(0))]], [("0.png", "ship", (20, 0, 60, 20))])
    found = score(truth, [[("ship", slot(0)), ("ship", slot(1)), ("pier", slot(2))]])
    assert (found.metrics["box_f1"], found.metrics["mask_f1"], found.metrics["count_f1"]) == (
        100,
    ) * 3
    assert (found.per_class["pier"]["box_fp"], found.errors["Bkg"]) == (1, 1)


def test_no_predictions_score_zero(score):
    assert set(score([[("ship", slot(0))]], []).metrics.values()) == {0}


@pytest.mark.parametrize("side", ["truth", "found"])
def test_boxes_alone_give_no_mask_figures(score, side):
    objects = [("ship", slot(0))]
    truth = data_set({"a.png": objects}, masks=side != "truth")
    metrics = score(truth, results([objects], masks=side != "found")).metrics
    assert metrics["box_ap_nc"] == 100
    assert not {"mask_f1", "mask_ap_nc", "miou"} & metrics.keys()


def test_masks_for_only_some_objects_are_not_scored_in_silence(score, caplog):
    objects = [("ship", slot(0))]
    found = results([objects]) + results([[], objects], masks=False)
    assert "mask_f1" not in score([objects, objects], found).metrics
    assert "some predicted objects have none: see 1.png" in caplog.text


def test_an_interval_is_that_of_resampled_images(score):
    """One object to an image makes recall binomial, with a standard error of 5 here."""
    ship = [("ship", slot(0))]
    found = score([ship] * 100, [ship, []] * 50, settings={"resamples": 2000})
    assert found.intervals["all"]["box_recall"] == pytest.approx((40, 60), abs=1)
    assert found.intervals["all"]["box_precision"] == (100, 100)
    assert score([ship], [ship]).intervals == {}
