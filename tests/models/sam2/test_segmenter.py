"""SAM2 and DINOv2 together, with tiny random weights."""

import numpy as np
import pytest
import torch
import transformers

import skytally
from skytally.core.errors import ImageError
from skytally.models.embedders import find_embedder
from skytally.models.hardware import Hardware
from skytally.models.sam2.proposers import TransformersSam2
from skytally.models.sam2.segmenter import Sam2Segmenter
from skytally.models.sam2.windows import WindowDecoder
from skytally.params.recognition import EmbedParams, ProposeParams
from skytally.recognition.heat import Head
from skytally.recognition.words import Words
from tests.models.device import simulated_device
from tests.models.test_dinov2 import random_dinov2
from tests.models.test_embedders import TOWER, tokenizer_of_letters

CPU = Hardware("cpu", "fp32")
RADIUS = 1.4


@pytest.fixture(scope="module")
def folder(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    library.save_pretrained(folder / "sam2")
    random_dinov2().save_pretrained(folder / "dinov2")
    tower = TOWER | {"num_hidden_layers": 1}
    config = transformers.SiglipConfig(text_config=tower | {"vocab_size": 54}, vision_config=tower)
    transformers.SiglipModel(config).save_pretrained(folder / "siglip")
    tokenizer_of_letters(64).save_pretrained(folder / "siglip")
    return folder


def segmenter_of(folder, hardware=CPU, features="dinov2"):
    sam2 = TransformersSam2(ProposeParams(model=str(folder / "sam2")), hardware)
    return Sam2Segmenter(sam2, str(folder / features), hardware)


@pytest.fixture
def discs(monkeypatch):
    """Random weights give noise. In its place: a disc round the point, the ground, and nothing.

    The value is the size of each batch's windows.
    """
    sides = []

    class Discs(WindowDecoder):
        def __call__(self, points_xy, side, reach_xy=None):
            sides.append(side)
            windows, device = super().__call__(points_xy, side, reach_xy), points_xy.device
            x, y = (points_xy - windows.corners_xy).T[:, :, None, None]
            ys, xs = ((torch.arange(n, device=device) + 0.5) / 4 for n in windows.logits.shape[2:])
            disc = 30 * (RADIUS - torch.hypot(xs - x, ys[:, None] - y))
            logits = torch.stack([disc, torch.full_like(disc, 9), torch.full_like(disc, -9)], dim=1)
            return windows._replace(logits=logits, ious=torch.full_like(windows.ious, 0.9))

    monkeypatch.setattr("skytally.models.sam2.segmenter.WindowDecoder", Discs)
    return sides


def test_an_oblong_picture_is_encoded_and_outlined_alike_on_any_device(folder, shapes):
    def search(hardware):
        segmenter = segmenter_of(folder, hardware)
        encoding = segmenter.encode(shapes, (6, 10))
        encoding["fine"] *= 100  # or no mask of random weights would be stable
        outlines = segmenter.outliner(encoding, (420, 300))(np.array([0, 23, 59]), 12)
        return segmenter.features(encoding), outlines

    features, outlines = search(CPU)
    assert len(features) == 60
    assert np.linalg.norm(features, axis=1) == pytest.approx(1, abs=1e-3)
    assert len(outlines.stabilities) == len(outlines.masks) > 0
    assert outlines.masks.mask(0).shape == (300, 420)
    assert outlines.overflows.tolist() == [0, 0, 0]  # the window holds the whole view

    with simulated_device() as device:
        there, theirs = search(device.hardware)
    assert there == pytest.approx(features, abs=2e-3)
    assert theirs.masks.areas == pytest.approx(outlines.masks.areas, rel=0.02)


def test_a_cells_features_are_of_its_own_place(folder):
    segmenter, pixels = segmenter_of(folder), np.full((60, 100, 3), 90, np.uint8)
    plain = segmenter.features(segmenter.encode(pixels, (6, 10)))
    pixels[10:20, 70:80] = (255, 0, 0)
    changes = np.linalg.norm(segmenter.features(segmenter.encode(pixels, (6, 10))) - plain, axis=1)
    assert divmod(changes.argmax(), 10) == (1, 7)


@pytest.mark.parametrize("size_wh", [(420, 300), (150, 110), (1500, 700)])
def test_a_mask_lies_where_it_was_prompted_whatever_the_zoom(folder, discs, size_wh):
    segmenter, (width, height) = segmenter_of(folder), size_wh
    encoding = segmenter.encode(np.zeros((height, width, 3), np.uint8), (14, 20))
    places = [(0, 0), (3, 16), (7, 9), (11, 2), (13, 19)]
    cells = np.array([20 * row + column for row, column in places])
    outlines = segmenter.outliner(encoding, size_wh)(cells, 8)

    assert outlines.overflows == pytest.approx([0.9] * 5)  # the ground runs off each window
    assert outlines.masks.scores == pytest.approx([0.9] * 5)
    ys, xs = np.indices((height, width)) + 0.5
    for index, (row, column) in enumerate(places):
        distances = np.hypot(xs * 20 / width - column - 0.5, ys * 14 / height - row - 0.5)
        wrong = outlines.masks.mask(index) != (distances < RADIUS)
        assert abs(distances[wrong] - RADIUS).max(initial=0) < 0.05  # a fifth of a logit


def test_a_click_and_a_box_are_outlined_where_they_lie(folder, discs):
    segmenter = segmenter_of(folder)
    encoding = segmenter.encode(np.zeros((100, 200, 3), np.uint8), (16, 32))
    for points in ([[133, 41]], [[123, 36], [143, 46]]):
        box = segmenter.outline(encoding, (200, 100), np.array(points, float)).masks.boxes_xywh[0]
        assert box[:2] + box[2:] / 2 == pytest.approx([133, 41], abs=1)


@torch.no_grad()
def test_a_box_prompt_gives_the_librarys_masks(folder, library):
    pixels = torch.randn(1, 3, 1024, 1024, generator=torch.Generator().manual_seed(0))
    expected = library(pixels, input_boxes=torch.tensor([[[160.0, 320, 480, 400]]]))
    model = TransformersSam2(ProposeParams(model=str(folder / "sam2")), CPU).model
    decoder = WindowDecoder(model.weights, model.encode(pixels))
    windows = decoder(torch.tensor([[20, 22.5]]), 64, torch.tensor([[10, 2.5]]))
    torch.testing.assert_close(windows.logits, expected.pred_masks[0], atol=2e-3, rtol=0)


def test_a_nan_in_the_decoder_is_not_a_view_without_masks(folder, shapes):
    segmenter = segmenter_of(folder)
    encoding = segmenter.encode(shapes, (4, 4))
    encoding["fine"][0, 0, 0] = np.nan
    with pytest.raises(ImageError, match="not finite"):
        segmenter.outliner(encoding, (420, 300))(np.array([5]), 12)


def test_another_kind_of_model_is_refused_in_dinov2s_place(folder, shapes):
    with pytest.raises(skytally.ModelError, match=r"siglip.*not .*DINOv2"):
        segmenter_of(folder, features="siglip").encode(shapes, (2, 2))


def test_the_sweep_of_a_view_takes_at_most_100_blocking_transfers(
    folder, discs, models, tmp_path, monkeypatch
):
    """At its dearest: all is hot, masks run off their windows, and the words are in doubt."""
    monkeypatch.setattr(Head, "heat", lambda _, features: np.full((len(features), 1), 0.9))
    monkeypatch.setattr(Words, "odds", lambda _, rows, lengths: np.full((len(rows), 1), -0.5))
    settings = {"match.background": ["water"], "scene.resolution": 1}
    blocks = np.random.default_rng(0).integers(0, 256, (16, 60, 3), np.uint8)
    pixels, questions = blocks.repeat(8, axis=0).repeat(8, axis=1), []

    def detect(picture, size=None, **options):
        params = skytally.load_params(overrides=settings | {"scene.object_size": size})
        asked = {"classes": "thing", "counts": {"a": {"thing": 3}}, "params": params}
        return skytally.detect({"a": picture}, **asked, **options)

    with simulated_device() as device:
        models.segmenter = segmenter_of(folder, device.hardware)
        models.embedder = find_embedder(EmbedParams(model=str(folder / "siglip")), device.hardware)
        detect(pixels[:64, :64], size=32, out=tmp_path / "learned")
        embed = models.embedder.embed_regions
        models.embedder.embed_regions = lambda *batch: questions.append(x := embed(*batch)) or x
        device.transfers.clear()
        discs.clear()
        result = detect(pixels, finder=tmp_path / "learned")

    assert result.totals == {"thing": 3}
    assert len(discs) > 5
    assert sum(map(len, questions)) > result.params.learn.questions / 2
    assert device.transfers.total() <= 100, device.transfers
