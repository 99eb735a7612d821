import pytest

from skytally.datasets.proposals import write_proposals
from tests.fakes import boxes_as_masks, scene
from tests.recognition.baselines.running import boxes, detect

COSINE = {"match.scoring": "cosine"}


def test_each_mask_takes_its_best_label_with_no_counter(models, images):
    result = detect("threshold", images, {"count.counter": "openai"}, classes="red,blue")
    assert [image.counts for image in result.images] == [
        {"red": 2, "blue": 1},
        {"red": 0, "blue": 1},
    ]
    assert boxes(result.images[1]) == [("blue", 55, 30, 10, 10)]
    assert result.images[1].objects.mask(0).sum() == 100
    assert set(result.fingerprints) == {"proposer", "embedder"}


@pytest.mark.parametrize(
    ("threshold", "scores"), [(0, [0.894427, 0]), (0.894427, [0.894427]), (0.9, [])]
)
def test_a_mask_is_kept_from_the_threshold_up(models, threshold, scores):
    settings = COSINE | {"baseline.threshold": threshold}
    (image,) = detect("threshold", scene("green", "red"), settings, classes="red").images
    assert image.objects.scores.tolist() == scores


@pytest.mark.parametrize(("inner", "found"), [((37, 32, 6, 6), 2), ((36, 31, 9, 9), 1)])
def test_a_mask_inside_another_is_kept_unless_it_is_a_duplicate(models, tmp_path, inner, found):
    nested = boxes_as_masks([(35, 30, 10, 10), inner], (180, 70))
    write_proposals({"x": nested}, tmp_path / "masks.json")
    asked = {"classes": "red", "proposals": tmp_path / "masks.json"}
    assert detect(None, {"x": scene("red")}, **asked).totals == {"red": 1}
    assert detect("threshold", {"x": scene("red")}, **asked).totals == {"red": found}


def test_the_open_settings_draw_on_the_vocabulary(models):
    pixels = [scene("red", "blue", "green"), scene()]
    result = detect("threshold", pixels, subclass="means of transport")
    assert [image.counts for image in result.images] == [{"car": 1, "ship": 1}, {}]
