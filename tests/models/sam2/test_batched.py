"""On a device the generator seldom waits, and finds the masks that it does on the CPU."""

import pytest
import torch
from pycocotools import mask as coco_mask

from skytally import load_params
from skytally.core.errors import ImageError
from skytally.models.hardware import Hardware
from skytally.models.sam2 import batched, generator
from skytally.models.sam2.candidates import CropPrompter
from skytally.models.sam2.hiera import Hiera, Pyramid
from skytally.models.sam2.prompts import Crop, point_grid
from skytally.models.sam2.windows import WindowDecoder
from tests.models.device import simulated_device

CPU = Hardware("cpu", "fp32")


def blob_finder(library, device, rows=64, columns=64):
    """A model whose masks are a few blobs: random weights alone give noise that fills the crop."""
    weights = {name: value.clone() for name, value in library.state_dict().items()}
    for mask in (1, 2, 3):
        head = f"mask_decoder.output_hypernetworks_mlps.{mask}.proj_out"
        weights[f"{head}.weight"][0], weights[f"{head}.bias"][0] = 0, -1
    width = library.config.mask_decoder_config.hidden_size
    random, pyramids = torch.Generator().manual_seed(0), []
    for _ in range(5):
        centres, radii = torch.rand(8, 2, generator=random), torch.linspace(0.02, 0.1, 8)
        fine = 40 * (-((torch.cdist(point_grid(256), centres) / radii) ** 2)).exp() - 4
        fine[:, 0] = 5  # the ground, which every filter counts against
        levels = (
            fine.view(256, 256, -1)[:: 64 // rows, :: 64 // columns][: 4 * rows],
            torch.randn(2 * rows, 2 * columns, width // 4, generator=random),
            torch.randn(rows, columns, width, generator=random),
        )
        pyramids.append(Pyramid(*(level.to(device) for level in levels)))
    weights = {name: value.to(device) for name, value in weights.items()}
    return generator.Sam2(lambda _: pyramids.pop(), weights)


def settings(method, **overrides):
    return load_params(method=method, overrides={"propose": overrides}).propose


def generate(model, pixels, params, hardware):
    return generator.generate(model, pixels, params, hardware, lambda _: None)


@pytest.mark.parametrize(("method", "prompts"), [("default", 2156), ("paper", 2880)])
def test_a_view_takes_at_most_100_blocking_transfers(library, shapes, monkeypatch, method, prompts):
    batches = []

    class Counted(WindowDecoder):
        def __call__(self, points_xy, side):
            batches.append(len(points_xy))
            return super().__call__(points_xy, side)

    monkeypatch.setattr(batched, "WindowDecoder", Counted)
    params = settings(method, pred_iou_thresh=0.5)
    with simulated_device(free_bytes=4 << 30) as device:
        # One column of cells is quick, and 48 rows admit the finer grid.
        model = blob_finder(library, "cuda", rows=48, columns=1)
        device.transfers.clear()
        masks = generate(model, shapes[:96, :128], params, device.hardware)
    assert sum(batches) == prompts
    assert len(masks) > 0
    assert device.transfers.total() <= 100, device.transfers
    # So many batches that a transfer for each would show.
    assert device.transfers.total() + len(batches) > 100


@pytest.mark.parametrize("method", ["default", "paper"])
def test_the_masks_are_those_of_the_cpus_exact_mode(library, shapes, method):
    tests = {"pred_iou_thresh": 0.35, "stability_score_thresh": 0.7}
    params = settings(method, points_per_side=3, box_nms_thresh=0.95, crop_nms_thresh=0.95, **tests)
    exact = params.model_copy(update={"exact": True})
    expected = generate(blob_finder(library, "cpu"), shapes, exact, CPU)
    with simulated_device(free_bytes=400 << 20) as device:
        masks = generate(blob_finder(library, "cuda"), shapes, params, device.hardware)
    assert len(masks) == len(expected) >= 5
    assert masks.scores == pytest.approx(expected.scores, abs=1e-5)
    ious = coco_mask.iou(list(masks.masks), list(expected.masks), [0] * len(masks))
    assert ious.diagonal().min() > 0.99


@pytest.mark.parametrize("exact", [False, True])
def test_each_mask_meets_the_cpus_tests(library, exact):
    """Soft discs, in a crop that is higher than SAM2's input and has two edges inside the image."""
    crop, image = Crop(40, 0, 240, 1100), Crop(0, 0, 240, 1300)
    random = torch.Generator().manual_seed(0)
    xs, ys, radii, slopes, ious = torch.rand(5, 80, generator=random)
    distances = torch.cdist(torch.stack([xs, ys], dim=1), point_grid(256)).view(-1, 256, 256)
    radii = 0.2 * radii**3 - 0.002  # some are empty
    logits = (radii[:, None, None] - distances) * (3000 * slopes**2)[:, None, None]
    ious = 0.45 + 0.3 * ious
    params = settings("default", exact=exact, pred_iou_thresh=0.6, large_mask_slack=0.1)
    model = blob_finder(library, "cpu")
    prompter = CropPrompter(model.weights, model.encode(None), crop, image, params)
    expected = [
        found
        for pair in zip(logits, ious.tolist(), strict=True)
        for found in prompter._measure(*pair)
    ]

    with simulated_device(free_bytes=100 << 20) as device:
        ours = batched.select(logits.cuda(), ious.cuda(), crop, image, params, device.hardware)

    assert len(expected) >= 10
    assert [mask.iou for mask in ours] == [mask.iou for mask in expected]
    for mask, theirs in zip(ours, expected, strict=True):
        assert torch.equal(mask.logits, theirs.logits)
        assert mask.box_xyxy.tolist() == pytest.approx(theirs.box_xyxy.tolist())
        assert (mask.hull ^ theirs.hull).area == pytest.approx(0, abs=1e-6)


def test_a_device_finds_no_masks_above_an_unreachable_threshold(library, shapes):
    params = settings("paper", points_per_side=1, crop_n_layers=0, pred_iou_thresh=1)
    with simulated_device() as device:
        assert not generate(blob_finder(library, "cuda"), shapes, params, device.hardware)


@pytest.mark.parametrize("layer", ["iou_prediction_head.proj_out", "upscale_conv2"])
def test_a_nan_on_the_device_is_not_an_image_without_masks(library, shapes, layer):
    with simulated_device() as device:
        model = blob_finder(library, "cuda")
        model.weights[f"mask_decoder.{layer}.bias"].fill_(torch.nan)
        with pytest.raises(ImageError, match="not finite"):
            generate(model, shapes, settings("paper", points_per_side=1), device.hardware)


def test_a_window_that_covers_the_view_gives_the_librarys_masks(library):
    pixels = torch.randn(1, 3, 1024, 1024, generator=torch.Generator().manual_seed(0))
    points_xy = torch.tensor([[0.15, 0.2], [0.4, 0.7], [0.98, 0.02]])
    levels = library.get_image_embeddings(pixels)
    expected = library(input_points=points_xy[None, :, None] * 1024, image_embeddings=levels)

    pyramid = Pyramid(*(level[0].permute(1, 2, 0) for level in levels))
    windows = WindowDecoder(library.state_dict(), pyramid)(points_xy * 64, 64)

    torch.testing.assert_close(windows.ious, expected.iou_scores[0], atol=1e-5, rtol=0)
    torch.testing.assert_close(windows.logits, expected.pred_masks[0], atol=1e-4, rtol=0)
    assert not windows.corners_xy.any()


@pytest.mark.parametrize(("height", "width"), [(96, 288), (352, 160), (32, 64)])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_oblong_image_is_encoded_as_the_library_does(library, height, width, device):
    pixels = torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
    fine, middle, embedding = library.get_image_features(pixels).fpn_hidden_states
    with simulated_device():
        weights = {name: value.to(device) for name, value in library.state_dict().items()}
        pyramid = Hiera(weights, library.config.vision_config.to_dict())(pixels.to(device))
        pyramid = [level.cpu() for level in pyramid]

    expected = fine, middle, embedding + library.no_memory_embedding
    for ours, theirs, stride in zip(pyramid, expected, (4, 8, 16), strict=True):
        theirs = theirs.reshape(height // stride, width // stride, -1)
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
