"""Our generator keeps the masks that Meta's does."""

from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from sam2.automatic_mask_generator import SAM2AutomaticMaskGenerator
from sam2.build_sam import build_sam2
from sam2.utils import amg
from torchvision.ops import nms

from benchmarks.meta_checkpoint import write_meta_checkpoint
from benchmarks.meta_generator import config_of
from skytally import load_params
from skytally.models.hardware import Hardware
from skytally.models.sam2 import generator
from skytally.models.sam2.generator import suppress_boxes
from skytally.models.sam2.prompts import crops_of, point_grid
from skytally.models.sam2.proposers import MetaSam2, TransformersSam2

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

CPU = Hardware("cpu", "fp32")
PAPERS = load_params(method="paper", overrides={"propose.points_per_side": 4}).propose


def authors_score(mask):
    return (mask["predicted_iou"] + mask["stability_score"]) / 2


@given(st.integers(16, 3000), st.integers(16, 3000), st.integers(0, 2))
def test_crops_are_metas(width, height, layers):
    theirs, _ = amg.generate_crop_boxes((height, width), layers, 512 / 1500)
    assert [list(crop) for crop in crops_of(width, height, layers)] == theirs


def test_the_grid_is_metas():
    assert point_grid(24).numpy() == pytest.approx(amg.build_point_grid(24))


@given(st.lists(st.tuples(*[st.integers(0, 12)] * 4), min_size=1, max_size=30), st.randoms())
def test_suppression_is_torchvisions(boxes_xywh, random):
    boxes = torch.tensor(boxes_xywh, dtype=torch.float32)
    boxes[:, 2:] += boxes[:, :2]
    priority = torch.tensor([float(random.randint(0, 5)) for _ in boxes])
    assert suppress_boxes(boxes, priority, 0.5) == nms(boxes, priority, 0.5).tolist()


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("meta") / "tiny.pt"
    write_meta_checkpoint(path)
    return str(path)


@pytest.fixture(scope="module")
def masks_by_meta(checkpoint, shapes):
    """Meta's generator with the paper's settings, run once for each number of crop layers."""
    ours = {"exact", "max_masks", "point_share", "min_part", "finer_whole", "large_mask_slack"}
    settings = PAPERS.model_dump(
        exclude={"backend", "model", "config", "crop_n_layers", "score", *ours}
    )

    @cache
    def generate(layers):
        model = build_sam2(config_of(checkpoint), checkpoint, "cpu")
        metas = SAM2AutomaticMaskGenerator(
            model, **settings, crop_n_layers=layers, output_mode="coco_rle"
        )
        return metas.generate(shapes)

    return generate


@pytest.mark.weights
@pytest.mark.parametrize(
    ("backend", "exact"), [("transformers", True), ("transformers", False), ("sam2", True)]
)
def test_the_masks_are_metas(backend, exact, checkpoint, masks_by_meta, shapes, monkeypatch):
    if backend == "sam2":
        # The back ends share the code for crops, which are most of the time.
        settings = {
            "backend": "sam2",
            "model": checkpoint,
            "config": config_of(checkpoint),
            "crop_n_layers": 0,
        }
        params, steps = PAPERS.model_copy(update=settings), [1]
        proposer = MetaSam2(params, CPU)
    else:
        if not exact:  # with Meta's suppression, so that only our shortcuts in the pixels differ
            monkeypatch.setattr(generator, "suppresses_by_boxes", lambda params: True)
        settings = {} if exact else {"exact": False, "score": "iou"}
        params, steps = PAPERS.model_copy(update=settings), [0.2, 0.4, 0.6, 0.8, 1]
        proposer = TransformersSam2(params, CPU)
    metas_masks = masks_by_meta(params.crop_n_layers)
    threads, progress = torch.get_num_threads(), []
    ours = proposer.propose(shapes, progress.append)

    assert len(ours) == len(metas_masks) >= 4
    scores = (authors_score(mask) if exact else mask["predicted_iou"] for mask in metas_masks)
    assert ours.scores == pytest.approx(sorted(scores, reverse=True), abs=1e-4)
    theirs = [mask["segmentation"] for mask in metas_masks]
    assert coco_mask.iou(theirs, list(ours.masks), [0] * len(ours)).max(axis=1).min() > 0.99
    assert progress == steps
    assert torch.get_num_threads() == threads
