"""The figures that InstructSAM's authors' evaluator gives for their own outputs."""

import pytest

from skytally.evaluation.api import evaluate


@pytest.fixture
def dior(test_data, no_embedder):
    return test_data / "dior-mini"


def test_predictions(dior):
    found = evaluate(
        dior / "annotations.json", predictions=dior / "predictions/open_vocabulary.json"
    )
    published = {"box_f1": 60.766, "mask_f1": 67.433, "box_ap_nc": 59.236, "mask_ap_nc": 61.480}
    assert {name: found.metrics[name] for name in published} == pytest.approx(published, abs=0.01)
    assert found.metrics["miou"] == pytest.approx(58.7, abs=0.01)
    assert {
        name: (row["box_tp"], row["box_fp"], row["box_fn"]) for name, row in found.per_class.items()
    } == {
        "basketball court": (1, 2, 1),
        "bridge": (1, 0, 0),
        "storage tank": (0, 3, 3),
        "tennis court": (3, 0, 0),
        "vehicle": (15, 7, 10),
    }
    assert (found.benchmark, found.groups["novel"]["box_f1"]) == ("dior", 40)


def test_counts(dior):
    found = evaluate(dior / "annotations.json", counts=dior / "counts/open_vocabulary")
    assert found.metrics["count_f1"] == pytest.approx(93.021, abs=0.01)
    assert "box_f1" not in found.metrics


def test_proposals(dior):
    found = evaluate(dior / "annotations.json", proposals=dior / "proposals.json")
    assert found.metrics == {"proposal_recall": 90}
    assert found.per_class["basketball court"]["proposal_recall"] == 50


def test_the_cars_of_open_subclass_are_vehicles(dior):
    counts = dior / "counts/open_subclass"
    found = evaluate(dior / "annotations.json", counts=counts, subclass="means_of_transport")
    assert (found.mapping, list(found.per_class)) == ({"car": "vehicle"}, ["vehicle"])
    assert found.metrics["count_precision"] == pytest.approx(100 * 20 / 21)


def test_polygons_with_ids_from_zero_match_themselves(test_data):
    truth = test_data / "nwpu/nwpu30.json"
    found = evaluate(truth, predictions=truth)
    assert set(found.metrics.values()) == {100}
    assert list(found.groups) == ["base", "novel", "sports field", "means of transport"]
