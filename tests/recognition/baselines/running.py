"""Running a baseline as a user would."""

import skytally

WITH_MODEL = {"count.counter": "openai", "count.model": "any"}


def detect(method, inputs, settings=None, **asked):
    overrides = {"baseline.method": method} | (settings or {})
    return skytally.detect(inputs, params=skytally.load_params(overrides=overrides), **asked)


def boxes(image):
    """As (label, x, y, width, height), in the order found."""
    objects = image.objects
    return [
        (label, *box)
        for label, box in zip(objects.labels, objects.boxes_xywh.tolist(), strict=True)
    ]
