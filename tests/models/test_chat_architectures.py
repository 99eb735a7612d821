"""The architectures of the presets, through transformers, with random weights."""

import json

import numpy as np
import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from skytally import ModelError
from skytally.core.picture import Picture
from skytally.models.chat.local import LocalChat
from skytally.models.hardware import Hardware
from skytally.models.protocols import ChatRequest, Sampling

WORDS = ["?", "<pad>", "</s>", "<s>", *(f"w{number}" for number in range(54))]
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TEXT = SMALL | {"vocab_size": 64, "num_key_value_heads": 2}
VISION = SMALL | {"image_size": 28, "patch_size": 14}
SQUARE = {"size": {"height": 28, "width": 28}}


def tokenizer(**special):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        eos_token="</s>",
        bos_token="<s>",
        extra_special_tokens=special,
    )


def template(image):
    return (
        "{% for part in messages[0].content %}"
        f"{{{{ part.text if part.type == 'text' else '{image} ' }}}}"
        "{% endfor %}"
    )


def llava():
    words = tokenizer(image_token="<image>")
    pictures = hf.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=28)
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**TEXT),
        image_token_index=words.image_token_id,
        vision_feature_layer=-1,
    )
    return config, hf.LlavaProcessor(
        pictures, words, 14, "default", template("<image>"), num_additional_image_tokens=1
    )


def blip2():
    processor = hf.Blip2Processor(hf.BlipImageProcessor(**SQUARE), tokenizer(), 4)
    text = hf.OPTConfig(**SMALL, vocab_size=64, ffn_dim=32, word_embed_proj_dim=32)
    config = hf.Blip2Config(
        vision_config=VISION,
        qformer_config=SMALL,
        text_config=text.to_dict(),
        num_query_tokens=4,
        image_token_index=processor.tokenizer.convert_tokens_to_ids("<image>"),
    )
    return config, processor


def gemma3():
    words = tokenizer(image_token="<image>", boi_token="<start>", eoi_token="<end>")
    config = hf.Gemma3Config(
        vision_config=VISION,
        text_config=TEXT | {"head_dim": 16, "tie_word_embeddings": False},
        mm_tokens_per_image=4,
        image_token_index=words.image_token_id,
        tie_word_embeddings=False,
    )
    return config, hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(**SQUARE), words, template("<start>"), image_seq_length=4
    )


def internvl3():
    words = tokenizer(
        context_image_token="<image>",
        start_image_token="<start>",
        end_image_token="<end>",
        video_token="<video>",
    )
    config = hf.InternVLConfig(
        vision_config=VISION,
        text_config=hf.Qwen2Config(**TEXT),
        image_token_id=words.context_image_token_id,
    )
    return config, hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(**SQUARE),
        words,
        hf.InternVLVideoProcessor(),
        image_seq_length=1,
        chat_template=template("<image>"),
    )


def qwen():
    words = tokenizer(image_token="<image>", video_token="<video>", vision_token="<start>")
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 100.0}
    config = hf.Qwen2_5_VLConfig(
        vision_config=SMALL | {"depth": 1, "num_heads": 2, "out_hidden_size": 32},
        text_config=TEXT | {"rope_parameters": rope, "bos_token_id": 3, "eos_token_id": 2},
        image_token_id=words.image_token_id,
        video_token_id=words.video_token_id,
        vision_start_token_id=words.vision_token_id,
    )
    return config, hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(),
        words,
        hf.Qwen2VLVideoProcessor(),
        chat_template=template("<start><image>"),
    )


def ovis2():
    marks = ("<IMG_ATOM>", "<IMG_START>", "<IMG_GRID>", "<IMG_COL>", "<IMG_ROW>", "<IMG_END>")
    words = tokenizer(**{f"mark_{number}": mark for number, mark in enumerate(marks)})
    atom, *indicators = words.convert_tokens_to_ids(marks)
    config = hf.Ovis2Config(
        vision_config=VISION | {"vocab_size": 32, "hidden_stride": 1},
        text_config=TEXT,
        image_token_id=atom,
        visual_indicator_token_ids=indicators,
        vocab_size=64,
        hidden_size=32,
    )
    return config, hf.Ovis2Processor(
        hf.Ovis2ImageProcessor(**SQUARE), words, template("<image>"), image_seq_length=4
    )


def as_transformers_says(model, processor, request):
    image = request.picture.pixels
    if processor.chat_template:
        content = [{"type": "image"}, {"type": "text", "text": request.prompt}]
        text = processor.apply_chat_template([{"role": "user", "content": content}])
    else:
        text = f"Question: {request.prompt} Answer:"
    is_qwen = isinstance(processor, hf.Qwen2_5_VLProcessor)
    as_published = {"min_pixels": 256 * 28**2, "max_pixels": 1280 * 28**2} if is_qwen else {}
    inputs = processor(text=[text], images=[image], return_tensors="pt", **as_published)
    written = model.generate(**inputs, max_new_tokens=6, do_sample=False, eos_token_id=2)
    return processor.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize("build", [llava, blip2, gemma3, internvl3, qwen, ovis2])
def test_a_batch_gives_what_transformers_gives_for_each(build, tmp_path):
    torch.manual_seed(0)
    config, processor = build()
    model = hf.AutoModelForImageTextToText.from_config(config).eval()
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3)  # some start at zero, which hides the picture
    model.generation_config.eos_token_id = 2
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    draw = np.random.default_rng(0)
    wide, tall = (Picture(draw.integers(0, 255, (*s, 3), np.uint8)) for s in ((56, 84), (112, 56)))
    requests = [
        ChatRequest(prompt, picture, None, Sampling(0, 1, 6, 0))
        for prompt, picture in (("w1", wide), ("w2 w3 w4 w5", wide), ("w1", tall))
    ]

    chat = LocalChat(str(tmp_path), Hardware("cpu", "fp32"))
    expected = [as_transformers_says(model, processor, request) for request in requests]
    assert [reply.text for reply in chat.generate_batch(requests)] == expected
    assert len(set(expected)) > 1
    assert chat.generate(ChatRequest("w1", None, None, Sampling(0, 1, 6, 0))).output_tokens > 0


def test_a_models_own_code_runs_only_after_opting_in(tmp_path, monkeypatch):
    ran, folder = tmp_path / "ran", tmp_path / "model"
    folder.mkdir()
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(ran)!r}, 'w').close()\nraise ValueError('no more')")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "hf"))
    request = ChatRequest("w1", None, None, Sampling(0, 1, 6, 0))

    with pytest.raises(ModelError, match="SKYTALLY_TRUST_REMOTE_CODE=1"):
        LocalChat(str(folder), Hardware("cpu", "fp32")).generate(request)
    assert not ran.exists()
    monkeypatch.setenv("SKYTALLY_TRUST_REMOTE_CODE", "1")
    with pytest.raises(ModelError, match="no more"):
        LocalChat(str(folder), Hardware("cpu", "fp32")).generate(request)
    assert ran.exists()


def small_chat(folder, **generation):
    torch.manual_seed(0)
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT))
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return LocalChat(str(folder), Hardware.choose("fp32"))


@pytest.mark.parametrize(
    "own",
    [{"top_k": 1}, {"min_p": 1.0}, {"typical_p": 1e-9}, {"epsilon_cutoff": 0.9}, {"top_h": 1e-9}],
)
def test_a_checkpoints_own_settings_dont_make_every_seed_alike(tmp_path, own):
    chat = small_chat(tmp_path, do_sample=True, **own)
    requests = [ChatRequest("w1", None, None, Sampling(0.5, 1, 4, seed)) for seed in (1, 2, 1)]
    first, second, again = map(chat.generate, requests)
    assert again == first != second


def test_a_model_on_the_cpu_never_touches_cuda(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYTALLY_DEVICE", "cpu")
    chat, before = small_chat(tmp_path), torch.get_rng_state()
    # A card whose driver is too old is counted, and fails when it is started.
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("_lazy_init", "get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("CUDA was started"))
    assert chat.generate(ChatRequest("w1", None, None, Sampling(1, 1, 4, 0))).output_tokens
    assert torch.equal(torch.get_rng_state(), before)
