import json
import string

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image

from skytally import ModelError, load_params
from skytally.models.backends import Backends
from skytally.models.embedders import OpenClipEmbedder, TransformersEmbedder, find_embedder
from skytally.models.hardware import Hardware
from skytally.models.layers import Layers
from skytally.models.protocols import Region, RegionEmbedder
from skytally.models.siglip.towers import ImageTower, Int8Linear
from skytally.params.recognition import EmbedParams

CPU = Hardware("cpu", "fp32")
TEXTS = ["a white circle", "a red rectangle", "größe  (3.5 m) 船 " * 20]
TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}


@pytest.fixture
def crops(shapes):
    """With one that is three pixels high, which could be taken for channels."""
    return [shapes[:110, 10:120], shapes[150:290, 110:220], *[shapes[:3, :9]] * 3]


def logits(embedder, crops):
    return embedder.embed_images(iter(crops)) @ embedder.embed_texts(TEXTS).T


def library_logits(name, crops):
    model = transformers.AutoModel.from_pretrained(name)
    inputs = transformers.AutoProcessor.from_pretrained(name)(
        text=TEXTS,
        images=[*map(Image.fromarray, crops)],
        padding="max_length",
        truncation=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        return (model(**inputs).logits_per_image - getattr(model, "logit_bias", 0)).numpy()


@pytest.mark.weights
def test_siglip_gives_the_librarys_logits_and_answers_for_what_is_masked(crops, shapes):
    embedder = find_embedder(EmbedParams(), CPU)
    ours = logits(embedder, crops)
    assert ours == pytest.approx(library_logits(EmbedParams().model, crops), abs=1e-3)
    assert ours[:2].argmax(axis=1).tolist() == [0, 1]

    both = shapes[:, :230]
    regions = [Region(both, (both == colour).all(axis=2)) for colour in ([255] * 3, [255, 0, 0])]
    by_mask = embedder.embed_regions(regions, 176) @ embedder.embed_texts(TEXTS).T
    assert by_mask.argmax(axis=1).tolist() == [0, 1]

    for precision in ("int8", "bf16"):
        coarse = find_embedder(EmbedParams(), Hardware("cpu", precision))
        vectors = coarse.embed_regions(regions, 176)
        assert 0 < np.abs(vectors @ coarse.embed_texts(TEXTS).T - by_mask).max() < 1
        assert coarse.fingerprint != embedder.fingerprint


def test_int8_products_do_not_overflow():
    # These rotate to rows that have the largest value throughout.
    rows = torch.zeros(2, 256)
    rows[:, ::16] = torch.tensor([[1.0], [-1.0]])
    assert Int8Linear(rows, torch.ones(2))(rows).numpy() == pytest.approx(
        np.array([[17, -15], [-15, 17]]), abs=1e-3
    )


def test_int8_works_without_the_x86_kernel(monkeypatch):
    weight, bias, x = torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"neon": True})
    monkeypatch.delattr(Int8Linear, "_kernel")
    assert Hardware.choose("int8").precision == "int8"
    error = Int8Linear(weight, bias[0])(x) - torch.nn.functional.linear(x, weight, bias[0])
    assert 0.001 < error.abs().max() < 0.2


def tokenizer_of_letters(length):
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {t: i for i, t in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    return transformers.CLIPTokenizer(
        vocabulary, [], model_max_length=length, model_input_names=["input_ids"]
    )


def test_siglip_in_shards_and_with_another_tokenizer_gives_the_librarys_logits(tmp_path, crops):
    torch.manual_seed(0)
    config = transformers.SiglipConfig(text_config=TOWER | {"vocab_size": 54}, vision_config=TOWER)
    model = transformers.SiglipModel(config).eval()
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    images = transformers.SiglipImageProcessor()
    transformers.SiglipProcessor(images, tokenizer_of_letters(64)).save_pretrained(tmp_path)
    embedder = find_embedder(EmbedParams(model=str(tmp_path)), CPU)
    assert logits(embedder, crops) == pytest.approx(library_logits(tmp_path, crops), abs=1e-4)

    pixels = torch.randn(2, 3, 96, 96)
    with torch.no_grad():
        theirs = model.vision_model(pixels, interpolate_pos_encoding=True).last_hidden_state
        ours = ImageTower(Layers(model.state_dict(), "vision_model"), TOWER, "fp32")
        assert torch.allclose(ours.patches(pixels), theirs, atol=1e-4)


@pytest.fixture
def random_clip(tmp_path):
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=TOWER | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53},
        vision_config=TOWER,
    )
    transformers.CLIPModel(config).save_pretrained(tmp_path / "clip")
    processor = transformers.CLIPProcessor(
        transformers.CLIPImageProcessor(), tokenizer_of_letters(77)
    )
    processor.save_pretrained(tmp_path / "clip")
    return EmbedParams(model=str(tmp_path / "clip"))


def test_clip_gets_its_own_preprocessing(random_clip, crops):
    embedder = find_embedder(random_clip, Hardware("cpu", "int8"))
    assert embedder.fingerprint == find_embedder(random_clip, CPU).fingerprint
    assert not isinstance(embedder, RegionEmbedder)
    ours = logits(embedder, crops)
    assert ours == pytest.approx(library_logits(random_clip.model, crops), abs=1e-3)


def test_bf16_is_close_to_fp32_and_is_cached_apart(random_clip, crops):
    full, half = (TransformersEmbedder(random_clip, Hardware("cpu", p)) for p in ("fp32", "bf16"))
    assert 0 < np.abs(logits(full, crops) - logits(half, crops)).max() < 0.5
    assert full.fingerprint != half.fingerprint


def test_later_runs_share_the_embedder_until_its_files_change(random_clip, tmp_path):
    def embedder(**overrides):
        return Backends(
            load_params(overrides={"embed.model": random_clip.model} | overrides)
        ).embedder

    first = embedder()
    assert embedder(**{"embed.context": 3, "match.vote_threshold": 0.5}) is first
    (tmp_path / "clip/README.md").write_text("retrained")
    assert embedder() is not first


def test_a_model_that_lacks_weights_is_refused(random_clip, tmp_path):
    config = json.loads((tmp_path / "clip/config.json").read_text())
    config["text_config"]["num_hidden_layers"] += 1
    (tmp_path / "clip/config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match="lacks weights"):
        TransformersEmbedder(random_clip, CPU).embed_texts(TEXTS)


@pytest.fixture
def small_architecture(tmp_path):
    config = {
        "embed_dim": 8,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
        "text_cfg": {"width": 16, "heads": 2, "layers": 1},
    }
    (tmp_path / "ViT-small-test.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "ViT-small-test.json")
    return "ViT-small-test"


@pytest.mark.parametrize("from_training", [False, True])
def test_open_clip_loads_a_checkpoint_file(small_architecture, tmp_path, crops, from_training):
    model, _, preprocess = open_clip.create_model_and_transforms(small_architecture)
    state = model.eval().state_dict()
    if from_training:
        state = {"epoch": 20, "state_dict": {f"module.{k}": v for k, v in state.items()}}
    torch.save(state, tmp_path / "weights.pt")
    params = EmbedParams(
        backend="open_clip", model=small_architecture, checkpoint=str(tmp_path / "weights.pt")
    )

    images = torch.stack([preprocess(Image.fromarray(crop)) for crop in crops])
    with torch.no_grad():
        expected, _ = model.get_logits(images, open_clip.get_tokenizer(small_architecture)(TEXTS))
    assert logits(OpenClipEmbedder(params, CPU), crops) == pytest.approx(expected.numpy(), abs=1e-4)


def test_open_clip_refuses_what_does_not_fit(small_architecture, tmp_path):
    torch.save({"other": torch.ones(1)}, tmp_path / "weights.pt")
    for model, cause in [
        (small_architecture, "can't be loaded"),
        ("ViT-Z", "no such architecture"),
    ]:
        params = EmbedParams(
            backend="open_clip", model=model, checkpoint=str(tmp_path / "weights.pt")
        )
        with pytest.raises(ModelError, match=cause):
            OpenClipEmbedder(params, CPU).embed_texts(TEXTS)


def test_a_device_that_runs_out_of_memory_gives_the_same_vectors(random_clip, crops, monkeypatch):
    undisturbed = TransformersEmbedder(random_clip, CPU).embed_images(crops)
    encode, sizes = transformers.CLIPModel.get_image_features, []

    def with_room_for_two(model, pixel_values):
        sizes.append(len(pixel_values))
        if len(pixel_values) > 2:
            raise torch.OutOfMemoryError
        return encode(model, pixel_values)

    monkeypatch.setattr(transformers.CLIPModel, "get_image_features", with_room_for_two)
    vectors = TransformersEmbedder(random_clip, CPU).embed_images(crops)
    assert sizes == [4, 2, 2, 1]
    assert vectors == pytest.approx(undisturbed, abs=1e-6)
