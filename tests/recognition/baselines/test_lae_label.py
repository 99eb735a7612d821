import json
import threading
from dataclasses import dataclass, field

import pytest

from skytally.models.protocols import Reply
from skytally.recognition.baselines.lae_label import read_crop_label
from tests.fakes import COLOURS, scene
from tests.recognition.baselines.running import WITH_MODEL, boxes, detect

TIGHT = WITH_MODEL | {"embed.min_crop": 0}


@dataclass
class CropNamer:
    """Names a crop by the colour at its centre, once `concurrency` requests are under way."""

    names: dict
    concurrency: int = 1
    fingerprint: str = "namer"
    requests: list = field(default_factory=list)

    def __post_init__(self):
        self.together = threading.Barrier(self.concurrency, timeout=30)

    def generate(self, request):
        self.requests.append(request)
        self.together.wait()
        width, height = request.picture.size_wh
        centre = tuple(request.picture.pixels[height // 2, width // 2])
        label = {COLOURS[colour]: name for colour, name in self.names.items()}.get(centre)
        return Reply(json.dumps({"label": label}), input_tokens=100, output_tokens=7)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_each_crop_gets_its_own_label_or_none(models, concurrency):
    models.counter = CropNamer({"red": "Car", "blue": "ship"}, concurrency)
    (image,) = detect("lae-label", scene("red", "green", "blue"), TIGHT, everything=True).images

    assert boxes(image) == [("car", 35, 30, 10, 10), ("ship", 75, 30, 10, 10)]
    assert image.objects.mask(1)[30:40, 75:85].all()
    assert image.objects.scores.tolist() == [1, 1]
    assert {request.picture.size_wh for request in models.counter.requests} == {(12, 12)}
    assert (image.input_tokens, models.embedder.image_calls) == (300, 0)


def test_a_crop_is_paid_for_once(models):
    models.counter = CropNamer({"red": "car", "blue": "cars"})
    detect("lae-label", scene("red", "green"), TIGHT, everything=True)
    result = detect("lae-label", [scene("green", "blue", "red"), scene()], TIGHT, everything=True)
    assert [image.counts for image in result.images] == [{"cars": 2}, {}]
    assert len(models.counter.requests) == 3


def test_one_unreadable_reply_fails_the_image_and_ends_its_requests(models):
    models.counter.replies = ['{"label": "car"}', "Hmm."]
    (image,) = detect("lae-label", scene("red", "green", "blue"), TIGHT, everything=True).images
    assert image.objects is None
    assert "crop at (54, 29)" in image.error
    assert len(models.counter.requests) == 2


@pytest.mark.parametrize(
    ("text", "classes", "label"),
    [
        ('{"label": null}', ("ship",), None),
        ('{"label": "Unrecognized."}', (), None),
        ('{"label": "unknown"}', ("ship",), None),
        ('{"label": "unknown"}', ("Unknown", "ship"), "Unknown"),
        ('```json\n{"why": "wings", "label": "Planes"}\n```', ("Airplane",), "Airplane"),
    ],
)
def test_a_clear_label_is_read(text, classes, label):
    assert read_crop_label(Reply(text), classes) == label


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "not one `label`"),
        ('{"label": "ship", "label": null}', "not one `label`"),
        ('{"label": ["ship"]}', "not a label"),
        ('{"label": ""}', "not a label"),
        ('{"label": "barge"}', "none of the classes"),
        ('{"label": "ship"} or {"label": null}', "several answers"),
        ('I cannot see an image. {"label": null}', "refused"),
    ],
)
def test_an_unclear_label_is_not_taken_for_nothing(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_crop_label(Reply(text), ("ship",))
