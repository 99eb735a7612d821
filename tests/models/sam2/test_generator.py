"""What the default adds to Meta's steps reaches the masks."""

from dataclasses import replace

import pytest

from skytally import load_params
from skytally.models.hardware import Hardware
from skytally.models.sam2 import generator
from skytally.models.sam2.points import prompts
from skytally.models.sam2.proposers import TransformersSam2

CPU = Hardware("cpu", "fp32")


@pytest.mark.weights
def test_the_whole_image_has_more_prompts_and_only_leeway_admits_masks(shapes, monkeypatch):
    unreachable = {"points_per_side": 2, "point_share": 1, "pred_iou_thresh": 1, "leeway": 0.4}
    params = load_params(overrides={"propose": {**unreachable, "min_part": 0}}).propose
    model, pyramids, counts = TransformersSam2(params, CPU).model, [], []

    def encode_once(pixels):
        if not pyramids:
            pyramids.append(model.encode(pixels))
        return pyramids[0]

    def counted(*args, **kwargs):
        points = prompts(*args, **kwargs)
        counts.append(len(points))
        return points

    monkeypatch.setattr(generator, "prompts", counted)
    masks = generator.generate(replace(model, encode=encode_once), shapes, params, CPU, print)

    assert counts == [7, 4, 4, 4, 4]
    assert len(masks) > 0
    assert masks.scores.min() > 0.6
    assert masks.boxes_xywh[:, 2:].max(axis=1).min() > 48
