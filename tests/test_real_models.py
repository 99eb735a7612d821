"""The default models and the matching, with real weights, on real images."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import skytally

pytestmark = pytest.mark.weights


def test_courts_of_both_kinds_are_found_by_vote_and_by_given_counts(test_data):
    dior = test_data / "dior-mini"
    truth = json.loads((dior / "annotations.json").read_bytes())
    names = {category["id"]: category["name"] for category in truth["categories"]}
    courts = [
        (names[one["category_id"]], one["bbox"])
        for one in truth["annotations"]
        if one["image_id"] == 6796 and names[one["category_id"]].endswith("court")
    ]
    assert len(courts) == 3

    for counts in (None, dior / "annotations.json"):
        (image,) = skytally.detect(
            dior / "images/06796.jpg",
            classes="tennis court, basketball court, airplane",
            counts=counts,
            proposals=dior / "proposals.json",
        ).images
        assert image.counts["airplane"] == 0
        for label in ("tennis court", "basketball court"):
            found = image.objects.boxes_xywh[np.equal(image.objects.labels, label)]
            boxes = [box for name, box in courts if name == label]
            assert coco_mask.iou(found, boxes, [0] * len(boxes)).max() > 0.5


def test_sam2_and_siglip_together_keep_their_box_f1(test_data, tmp_path):
    """Processors round differently, and one plane more or less is about three points."""
    nwpu, params = test_data / "nwpu", skytally.load_params("fast", overrides={"precision": "int8"})
    skytally.detect(nwpu / "images/053.jpg", classes="airplane", params=params, out=tmp_path)
    truth = json.loads((nwpu / "annotations.json").read_bytes())
    [image] = truth["images"] = [i for i in truth["images"] if i["file_name"] == "053.jpg"]
    truth["annotations"] = [a for a in truth["annotations"] if a["image_id"] == image["id"]]
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    scores = skytally.evaluate(
        tmp_path / "truth.json", predictions=tmp_path / "objects.json", classes="airplane"
    )
    assert scores.metrics["box_f1"] == pytest.approx(72.2, abs=7)
