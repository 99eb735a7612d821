import json

import llguidance
import numpy as np
import pytest

from skytally.core.errors import ImageError
from tests.fakes import scene
from tests.recognition.baselines.running import WITH_MODEL, boxes, detect

SETTINGS = [
    ({"classes": "ship,pier"}, "ship, pier"),
    ({"subclass": "sports field"}, "sports field"),
    ({"instruction": "could store fuel"}, "could store fuel"),
    ({"everything": True}, "whatever its kind"),
]

AS_ONE_VIEW = WITH_MODEL | {"scene.tile_size": 8000}


def reply(*objects):
    return json.dumps({"objects": [{"label": label, "bbox_2d": box} for label, *box in objects]})


@pytest.mark.parametrize(
    ("size_wh", "sent_wh"),
    [((800, 560), (784, 560)), ((4000, 1000), (1568, 392)), ((8, 4), (56, 56))],
)
def test_pixels_are_those_of_the_image_as_sent(models, size_wh, sent_wh):
    (width, height), (across, down) = size_wh, sent_wh
    models.counter.replies = [reply(("ship", across // 4, down // 2, across, down))]
    pixels = np.zeros((height, width, 3), np.uint8)
    (image,) = detect("vlm-boxes", pixels, AS_ONE_VIEW, classes="Ship").images

    (request,) = models.counter.requests
    assert request.picture.size_wh == sent_wh
    assert str(sent_wh) in request.prompt
    assert boxes(image) == [("Ship", width / 4, height / 2, width * 3 / 4, height / 2)]
    assert (image.objects.masks, image.objects.scores.tolist()) == ((), [1])


@pytest.mark.parametrize("size_wh", [(800, 800), (3000, 2100), (30, 41)])
def test_qwens_processor_leaves_the_image_as_sent(models, size_wh):
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    models.counter.replies = ["[]"]
    detect("vlm-boxes", np.zeros(size_wh[::-1], np.uint8), AS_ONE_VIEW, everything=True)
    sent_hw = models.counter.requests[0].picture.size_wh[::-1]
    assert smart_resize(*sent_hw, max_pixels=2048**2) == sent_hw


def test_thousandths_are_of_each_side(models):
    models.counter.replies = [reply(("ship", 100, 500, 1000, 600))]
    settings = WITH_MODEL | {"baseline.coordinates": "thousandths"}
    (image,) = detect("vlm-boxes", scene("red"), settings, classes="ship").images
    assert boxes(image) == [("ship", 18, 35, 162, 7)]
    assert "(1000, 1000)" in models.counter.requests[0].prompt


@pytest.mark.parametrize("method", ["vlm-boxes", "lae-label"])
@pytest.mark.parametrize(("asked", "words"), SETTINGS)
def test_the_prompt_has_the_users_words_and_an_example_that_is_an_answer(
    models, method, asked, words
):
    models.counter.replies = ["?"]
    detect(method, scene("red"), WITH_MODEL, **asked, rules="Skip small ones.")
    (request,) = models.counter.requests
    fields = json.loads(request.prompt)
    assert words in fields["Task"]
    assert fields["Instructions"][-1] == "Skip small ones."
    assert ('"enum": ["ship", "pier"]' in json.dumps(request.schema)) == ("classes" in asked)
    grammar = llguidance.LLMatcher.grammar_from_json_schema(request.schema)
    assert llguidance.LLMatcher.validate_grammar(grammar) == ""

    models.counter.replies = [json.dumps(*fields["Examples"])]
    assert len(detect(method, scene("red"), WITH_MODEL, **asked).images[0].objects) == 0


def test_replies_are_cached_raw_and_metered_and_spelled_alike(models, images, tmp_path):
    models.counter.replies = [reply(("Ships", 2, 2, 9, 9)), reply(("ship", 2, 2, 9, 9))]
    for _ in range(2):
        result = detect("vlm-boxes", images, WITH_MODEL, everything=True, out=tmp_path)
        assert result.totals == {"ships": 2}
        assert [image.output_tokens for image in result.images] == [7, 7]
    assert (len(models.counter.requests), models.proposer.calls) == (2, 0)


def test_a_bad_reply_fails_its_image_and_only_a_failed_request_is_sent_again(models, images):
    models.counter.replies = [reply(("ship", 100, 500, 900, 600)), ImageError("HTTP 500"), "[]"]
    first, second = (detect("vlm-boxes", images, WITH_MODEL, classes="ship") for _ in range(2))
    assert [image.counts for image in first.images] == [None, None]
    assert [image.counts for image in second.images] == [None, {"ship": 0}]
    assert [image.output_tokens for image in first.images] == [7, None]
    assert "outside 168 by 56" in second.images[0].error
    assert "baseline.coordinates" in second.images[0].error
