"""What the default adds to Meta's steps reaches the masks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from skytally import load_params
from skytally.core.errors import ImageError
from skytally.imagery.hulls import hulls_of, length
from skytally.models.hardware import Hardware
from skytally.models.sam2 import generator
from skytally.models.sam2.candidates import Candidate, ResizedMask
from skytally.models.sam2.hiera import Pyramid
from skytally.models.sam2.prompts import Crop, prompt_points
from skytally.models.sam2.proposers import TransformersSam2
from tests.recognition.test_headings import BARGES, SIDE, turned

CPU = Hardware("cpu", "fp32")


@pytest.mark.weights
def test_the_whole_image_has_more_prompts_and_only_slack_admits_masks(shapes, monkeypatch):
    unreachable = {
        "points_per_side": 2,
        "point_share": 1,
        "pred_iou_thresh": 1,
        "large_mask_slack": 0.4,
    }
    params = load_params(overrides={"propose": {**unreachable, "min_part": 0}}).propose
    model, pyramids, counts = TransformersSam2(params, CPU).model, [], []

    def encode_once(pixels):
        if not pyramids:
            pyramids.append(model.encode(pixels))
        return pyramids[0]

    def counted(*args, **kwargs):
        points = prompt_points(*args, **kwargs)
        counts.append(len(points))
        return points

    monkeypatch.setattr(generator, "prompt_points", counted)
    masks = generator.generate(replace(model, encode=encode_once), shapes, params, CPU, print)

    assert counts == [7, 4, 4, 4, 4]
    assert len(masks) > 0
    assert masks.scores.min() > 0.6
    assert min(map(length, hulls_of(masks))) > 48


@pytest.mark.parametrize(
    ("method", "angle", "count"),
    [("default", 0, 10), ("default", 45, 10), ("paper", 0, 10), ("paper", 45, 5)],
)
def test_only_metas_suppression_loses_diagonal_barges(monkeypatch, method, angle, count):
    def each_barge_twice(model, pixels, crop, image, params, hardware):
        logits = [torch.from_numpy(mask * 8.0 - 4).float() for mask in turned(BARGES, angle)]
        masks = [(values, ResizedMask.of(values, SIDE, SIDE)) for values in logits * 2]
        return [Candidate(v, mask.extent(crop), mask.hull(crop), 0.9, 1) for v, mask in masks]

    monkeypatch.setattr(generator, "_candidates", each_barge_twice)
    monkeypatch.setattr(generator, "crops_of", lambda *_: [Crop(0, 0, SIDE, SIDE)] * 2)
    pixels, params = np.zeros((SIDE, SIDE, 3), np.uint8), load_params(method=method).propose
    assert len(generator.generate(None, pixels, params, CPU, print)) == count


@pytest.mark.weights
@pytest.mark.parametrize("layer", ["iou_prediction_head.proj_out", "upscale_conv2"])
def test_a_nan_inside_the_model_is_not_an_image_without_masks(shapes, layer):
    params = load_params(
        overrides={"propose": {"points_per_side": 1, "pred_iou_thresh": 0}}
    ).propose
    weights, name = TransformersSam2(params, CPU).model.weights, f"mask_decoder.{layer}.bias"
    pyramid = Pyramid(torch.ones(256, 256, 32), torch.ones(128, 128, 64), torch.ones(64, 64, 256))
    model = generator.Sam2(lambda _: pyramid, {**weights, name: weights[name] * torch.nan})
    with pytest.raises(ImageError, match="not finite"):
        generator.generate(model, shapes, params, CPU, print)
