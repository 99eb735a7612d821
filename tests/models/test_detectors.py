import string

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from skytally import ModelError, detect, load_params
from skytally.core.errors import ImageError
from skytally.models.backends import Backends
from skytally.models.protocols import UnreadableLabelError

LABELS = ["Red_Box", "st. ring", "cone"]
AS_READ = ["red box", "st ring", "cone"]
TOWER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}


def detector(model):
    return Backends(load_params(overrides={"baseline.model": str(model)})).detector


def library(model, pixels, text):
    """The model's outputs, and what the library's own post-processing makes of them."""
    processor = transformers.AutoProcessor.from_pretrained(model)
    network = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(model)
    inputs = processor(images=Image.fromarray(pixels), text=[text], return_tensors="pt")
    with torch.no_grad():
        outputs = network(**inputs)
    (found,) = processor.post_process_grounded_object_detection(
        outputs, threshold=0, target_sizes=[pixels.shape[:2]]
    )
    return outputs, found


def inside(found, pixels):
    """The library's boxes cut to the image, as xywh, and which of them are left."""
    near, far = found["boxes"].numpy().reshape(-1, 2, 2).clip(0, pixels.shape[1::-1]).swapaxes(0, 1)
    left = (far > near).all(axis=1)
    return np.hstack([near, far - near])[left], left


def letter_tokenizer():
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    tokens = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return transformers.CLIPTokenizer(vocabulary, [], pad_token="!", model_max_length=16)


@pytest.fixture(scope="module")
def owlv2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owlv2")
    torch.manual_seed(0)
    config = transformers.Owlv2Config(
        text_config=TOWER | {"vocab_size": 55, "bos_token_id": 53, "eos_token_id": 54},
        vision_config=TOWER | {"image_size": 64, "patch_size": 16},
        projection_dim=16,
    )
    model = transformers.Owlv2ForObjectDetection(config)
    # As initialised, the heads would give only the corners of the image and scores of 0 and 1.
    for weight in [*model.box_head.parameters(), *model.class_head.parameters()]:
        torch.nn.init.normal_(weight, std=0.15)
    model.save_pretrained(folder)
    images = transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64})
    transformers.Owlv2Processor(images, letter_tokenizer()).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def grounding_dino(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grounding-dino")
    torch.manual_seed(0)
    # The model knows BERT's separators by their numbers.
    fixed = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    fixed |= dict(enumerate(["red", "box", "st", "ring", "co", "##ne"], 1013))
    vocabulary = {fixed.get(index, f"[unused{index}]"): index for index in range(1030)}
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(
            embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2, out_indices=[1, 2]
        ),
        text_config=transformers.BertConfig(vocab_size=1030, **TOWER),
        d_model=64,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_feature_levels=2,
        num_queries=40,
        max_text_len=11,
    )
    model = transformers.GroundingDinoForObjectDetection(config)
    torch.nn.init.constant_(model.model.decoder.layer_norm.weight, 0.1)  # or all scores are 1
    model.save_pretrained(folder)
    images = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 64, "longest_edge": 96}
    )
    tokenizer = transformers.BertTokenizer(vocabulary)
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def sam3(tmp_path_factory):
    """Its weights are gated. They come as those of the video model, which holds this one."""
    folder = tmp_path_factory.mktemp("sam3")
    torch.manual_seed(0)
    layers = {key: value for key, value in TOWER.items() if key != "num_hidden_layers"}
    layers["num_layers"] = 1
    grid = {"image_size": 56, "pretrain_image_size": 56, "window_size": 2}
    config = transformers.Sam3Config(
        vision_config={
            "backbone_config": transformers.Sam3ViTConfig(**TOWER, **grid, global_attn_indexes=[0]),
            "fpn_hidden_size": 16,
        },
        text_config=TOWER | {"vocab_size": 55, "bos_token_id": 53, "eos_token_id": 54},
        geometry_encoder_config=layers,
        detr_encoder_config=layers,
        detr_decoder_config=layers | {"num_queries": 6},
        mask_decoder_config={"hidden_size": 16, "num_attention_heads": 2},
    )
    model = transformers.Sam3Model(config)
    for weight in model.mask_decoder.parameters():  # or all masks are alike
        torch.nn.init.normal_(weight, std=0.5)
    video = transformers.Sam3VideoConfig(detector_config=config.to_dict())
    video.save_pretrained(folder)
    weights = {f"detector_model.{key}": value for key, value in model.state_dict().items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    images = transformers.Sam3ImageProcessor(size={"height": 56, "width": 56})
    transformers.Sam3Processor(images, letter_tokenizer()).save_pretrained(folder)
    return folder, model.eval()


def test_sam3_gives_the_librarys_masks_for_each_label(sam3, shapes):
    folder, network = sam3
    processor, expected = transformers.Sam3Processor.from_pretrained(folder), []
    for label, words in [("Red_Box", "red box"), ("cone", "cone")]:
        with torch.no_grad():
            outputs = network(**processor(Image.fromarray(shapes), words, return_tensors="pt"))
        (found,) = processor.post_process_instance_segmentation(
            outputs, threshold=0.01, target_sizes=[shapes.shape[:2]]
        )
        each = zip(found["scores"].tolist(), found["masks"].bool().numpy(), strict=True)
        expected += [(label, score, mask) for score, mask in each if mask.any()]
    labels, scores, masks = zip(*expected, strict=True)

    ours = detector(folder).detect(shapes, ["Red_Box", "cone"])
    assert (ours.labels, len(set(labels))) == (labels, 2)
    assert ours.scores == pytest.approx(scores, abs=1e-5)
    assert all((ours.mask(index) == mask).all() for index, mask in enumerate(masks))
    assert not all(mask.all() for mask in masks)


def test_sam3_searches_tiles_and_its_masks_reach_the_result(sam3, shapes):
    settings = {"baseline.method": "detector", "baseline.model": str(sam3[0])}
    params = load_params(overrides=settings | {"baseline.threshold": 0.1, "scene.tile_size": 256})
    (image,) = detect(shapes, classes="cone", params=params).images
    assert len(image.tiles) > 1
    assert len(image.objects.masks) == image.counts["cone"] > 0
    assert image.objects.mask(0).shape == shapes.shape[:2]


@pytest.mark.weights
def test_owl_vit_finds_the_shapes_where_they_were_drawn(shapes):
    drawn = {"white circle": [20, 10, 90, 90], "Red_Rectangle": [130, 160, 70, 120]}
    found = detector("google/owlvit-base-patch32").detect(shapes, list(drawn))
    for label, box in drawn.items():
        best = (found.scores * (np.array(found.labels) == label)).argmax()
        assert found.boxes_xywh[best] == pytest.approx(box, abs=10)


def test_owlv2_gives_the_librarys_boxes_less_those_in_its_padding(owlv2, shapes):
    strip = shapes[:60, :160]
    ours, (_, theirs) = detector(owlv2).detect(strip, LABELS), library(owlv2, strip, AS_READ)
    boxes, left = inside(theirs, strip)

    assert 0 < left.sum() < len(left)
    assert ours.boxes_xywh == pytest.approx(boxes, abs=1e-3)
    assert ours.scores == pytest.approx(theirs["scores"].numpy()[left], abs=1e-5)
    assert ours.labels == tuple(LABELS[index] for index in theirs["labels"][left])
    assert len(set(ours.labels)) > 1


@pytest.mark.parametrize("max_side", [2048, 100])
def test_owlv2s_boxes_refer_to_the_padded_square(owlv2, shapes, max_side, monkeypatch):
    monkeypatch.setattr("skytally.models.detectors._MAX_SIDE", max_side)
    wide = shapes[:100, :200]
    square = np.vstack([wide, np.zeros_like(wide)])
    ours, padded = (detector(owlv2).detect(pixels, LABELS) for pixels in (wide, square))
    in_image = padded.boxes_xywh[padded.boxes_xywh[:, 1] < len(wide)]
    assert ours.boxes_xywh[:, :3] == pytest.approx(in_image[:, :3], abs=1)
    assert ours.boxes_xywh[:, 0].max() > wide.shape[1] * 0.6


def test_a_grounding_dino_box_takes_the_label_of_its_best_token(grounding_dino, shapes):
    ours = detector(grounding_dino).detect(shapes, LABELS)
    outputs, theirs = library(grounding_dino, shapes, AS_READ)
    boxes, left = inside(theirs, shapes)
    # [CLS] red box . st ring . co ##ne . [SEP]
    by_label = outputs.logits[0, :, [[1, 2], [4, 5], [7, 8]]].sigmoid().amax(dim=2).numpy()[left]

    assert ours.boxes_xywh == pytest.approx(boxes, abs=1e-3)
    assert ours.scores == pytest.approx(by_label.max(axis=1), abs=1e-5)
    assert ours.labels == tuple(LABELS[index] for index in by_label.argmax(axis=1))
    assert set(ours.labels) == set(LABELS)


def test_labels_past_grounding_dinos_limit_get_a_caption_of_their_own(grounding_dino, shapes):
    dino = detector(grounding_dino)
    whole = dino.detect(shapes, [*LABELS, "ring"])
    first, second = dino.detect(shapes, LABELS), dino.detect(shapes, ["ring"])
    assert whole.labels == first.labels + ("ring",) * len(second)
    assert whole.scores == pytest.approx([*first.scores, *second.scores])


@pytest.mark.parametrize(
    ("model", "longest", "too_long"),
    [("owlv2", "a" * 14, "a" * 15), ("grounding_dino", "red " * 8, "red " * 9)],
)
def test_a_label_is_refused_and_never_cut(request, shapes, model, longest, too_long):
    found = detector(request.getfixturevalue(model))
    assert set(found.detect(shapes, [longest]).labels) == {longest}
    for label, cause in [(too_long, "tokens long"), ("\u8239", "can't read"), ("?", "can't read")]:
        with pytest.raises(UnreadableLabelError, match=cause):
            found.detect(shapes, ["red", label])


def test_a_thin_strip_is_refused(grounding_dino, shapes):
    with pytest.raises(ImageError, match="cut it into tiles"):
        detector(grounding_dino).detect(shapes[:3], LABELS)


def test_the_fingerprint_and_the_kind_of_model_are_known_without_loading_it(tmp_path, shapes):
    fingerprints = set()
    (tmp_path / "config.json").write_text('{"model_type": "owlv2"}')
    for weights in ("one", "another"):
        (tmp_path / "model.safetensors").write_text(weights)
        fingerprints.add(detector(tmp_path).fingerprint)
    assert len(fingerprints) == 2
    with pytest.raises(ModelError, match="can't be loaded"):
        detector(tmp_path).detect(shapes, LABELS)

    (tmp_path / "config.json").write_text('{"model_type": "detr"}')
    with pytest.raises(ModelError, match=r"set baseline\.model"):
        detector(tmp_path)
