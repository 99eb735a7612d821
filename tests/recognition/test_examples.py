import json
import zlib

import numpy as np
import pytest
from PIL import Image

import skytally
from skytally.cli.main import main
from tests.fakes import ColourEmbedder, scene

FIRST, SECOND = [35, 30, 10, 10], [55, 30, 10, 10]


class DistinctWords(ColourEmbedder):
    """Words that look like nothing differ, or each would be a synonym of all the others."""

    def embed_regions(self, regions, input_size):
        return np.pad(super().embed_regions(regions, input_size), [(0, 0), (0, 512)])

    def embed_texts(self, texts):
        looks = super().embed_texts(texts)
        seeds = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        own = [seed.choice([-1, 1], 512) / 512**0.5 for seed in seeds]
        is_plain = looks[:, 3:] > 0
        return np.hstack([looks * np.where(is_plain, 0.6, 1), 40 * is_plain * own], dtype="f4")


@pytest.fixture
def models(models):
    models.embedder = DistinctWords()
    return models


def write_examples(path, boxes, size_wh=(180, 70)):
    """`boxes` are (image, label, box), and names serve as ids."""
    size = dict(zip(("width", "height"), size_wh, strict=True))
    content = {
        "images": [{"id": k, "file_name": k, **size} for k in dict.fromkeys(b[0] for b in boxes)],
        "categories": [{"id": k, "name": k} for k in dict.fromkeys(b[1] for b in boxes)],
        "annotations": [{"image_id": i, "category_id": k, "bbox": box} for i, k, box in boxes],
    }
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def file(tmp_path):
    """Beside an image that is not among the inputs."""
    (tmp_path / "shown/pictures").mkdir(parents=True)
    Image.fromarray(scene("blue", "red")).save(tmp_path / "shown/pictures/x.png")
    return tmp_path / "shown/examples.json"


@pytest.mark.parametrize("name", ["pictures/x.png", "pictures\\x.png", "./pictures/x.png"])
def test_an_example_finds_what_has_no_good_name(models, images, file, name):
    write_examples(file, [(name, "Widgets", FIRST), (name, "gadget", SECOND)])
    plain = skytally.detect(images, classes="widget, gadget")
    encoded = models.segmenter.calls
    guided = skytally.detect(images, classes="widget, gadget", examples=file)
    assert plain.totals == {"widget": 0, "gadget": 0}
    assert [image.counts for image in guided.images] == [
        {"widget": 1, "gadget": 2},
        {"widget": 1, "gadget": 0},
    ]
    assert guided.fingerprints.keys() - plain.fingerprints.keys() == {"examples"}
    assert models.segmenter.calls == encoded


def test_examples_tell_similar_classes_apart(models, file):
    pixels = scene("red", "red")
    pixels[30:40, 55:65, 1] = 70
    Image.fromarray(pixels).save(file.with_name("two.png"))
    write_examples(file, [("two.png", "red", FIRST), ("two.png", "rust", SECOND)])
    (image,) = skytally.detect(pixels, classes="red, rust", examples=file).images
    found = dict(zip(image.objects.labels, image.objects.boxes_xywh.tolist(), strict=True))
    assert found == {"red": FIRST, "rust": SECOND}


def test_with_counts_an_example_says_which(models, file):
    write_examples(file, [("pictures/x.png", "widget", FIRST)])
    pixels, counts = {"a": scene("red", "blue", "green")}, {"a": {"widget": 1}}
    (image,) = skytally.detect(pixels, classes="widget", counts=counts, examples=file).images
    assert image.objects.boxes_xywh.tolist() == [SECOND]


@pytest.mark.parametrize(("label", "rust"), [(None, 0), ("rust", 2)])
def test_corrections_guide_a_run_on_other_images(models, images, tmp_path, label, rust):
    skytally.detect(images, classes="red", out=tmp_path / "first")
    correction = {"image": "a.png", "bbox": FIRST, "was": "red", "label": label}
    saved = tmp_path / "first/corrections.json"
    saved.write_text(json.dumps({"format_version": 1, "corrections": [correction]}))
    later = skytally.detect(scene("red", "blue", "red"), classes="red, blue, rust", examples=saved)
    assert later.totals == {"red": 0, "blue": 1, "rust": rust}


def test_a_correction_is_never_cut_from_the_next_flight(models, images, tmp_path):
    skytally.detect(images, classes="red", out=tmp_path / "first")
    correction = {"image": "a.png", "bbox": FIRST, "was": "red", "label": None}
    for folder in (tmp_path, tmp_path / "first"):
        saved = {"format_version": 1, "corrections": [correction]}
        (folder / "corrections.json").write_text(json.dumps(saved))
    archived = (images / "a.png").rename(tmp_path / "archived.png")
    Image.fromarray(scene("blue", "red")).save(images / "a.png")
    with pytest.raises(skytally.InputError, match="put the corrections in their result's folder"):
        skytally.detect(images, classes="red", examples=tmp_path / "corrections.json")
    beside = tmp_path / "first/corrections.json"
    with pytest.raises(skytally.InputError, match="has the pixels that were corrected"):
        skytally.detect(images, classes="red", examples=beside)
    assert skytally.detect([images, archived], classes="red", examples=beside).totals == {"red": 0}


def test_an_example_of_a_class_not_asked_for_is_said(models, images, file, caplog):
    write_examples(file, [("a.png", "widget", FIRST), ("a.png", "gadget", SECOND)])
    assert skytally.detect(images, classes="widget", examples=file).totals == {"widget": 2}
    assert "'gadget' are not used" in caplog.text
    assert f"the input {images / 'a.png'} is taken" in caplog.text


@pytest.mark.parametrize(
    ("boxes", "size_wh", "options", "cause"),
    [
        ([], (180, 70), [], "has no examples"),
        ([("y.png", "red", FIRST)], (180, 70), [], "'y.png': not found"),
        ([("a.jpg", "red", FIRST)], (180, 70), [], "'a.jpg': not found"),
        ([("a.png", " ", FIRST)], (180, 70), [], "can't be a class"),
        ([("a.png", "red", FIRST)], (90, 35), [], "gives another size"),
        ([("a.png", "red", [0.2, 0.4, 0.05, 0.1])], (180, 70), [], "under a pixel"),
        ([("a.png", "red", [135, 50, 175, 60])], (180, 70), [], "outside a.png"),
        ([("a.png", "red", FIRST)] * 1001, (180, 70), [], "over 1000"),
        ([("a.png", "rust", FIRST)], (180, 70), [], "shows only 'rust'"),
        ([("a.png", "red", FIRST)], (180, 70), ["--method", "paper"], "only the default method"),
    ],
)
def test_bad_examples_stop_the_run_before_sam2(
    models, images, file, capsys, boxes, size_wh, options, cause
):
    file = write_examples(images / file.name, boxes, size_wh)
    command = ["detect", images, "--classes", "red", "--examples", file, "--out", file.parent / "o"]
    assert main([*map(str, command), *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "examples.json" in line
    assert cause in line
    assert models.segmenter.calls == 0


def test_a_box_may_stick_out_of_its_image_a_little(models, file):
    pixels = scene()
    pixels[:10, :10] = (255, 0, 0)
    Image.fromarray(pixels).save(file.with_name("corner.png"))
    write_examples(file, [("corner.png", "widget", [-1.4, -1, 11, 11])])
    params = skytally.load_params(overrides={"embed.min_crop": 0})
    result = skytally.detect(scene("red", "blue"), classes="widget", examples=file, params=params)
    assert result.totals == {"widget": 1}
