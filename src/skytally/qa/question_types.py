"""The paper's six types of question, and the spellings that its release has for them."""

import re
from functools import lru_cache

CATEGORIES = ("spatial", "quantity", "presence", "features", "objects", "captions")
LABEL_TYPES = ("count", "presence", "comparison", "total_count")

_FILLERS = {"or", "and", "image"}
_WORDS = {
    "spatial": {"spatial"},
    "presence": {"presence"},
    "captions": {"caption", "captions"},
    "objects": {"object", "objects"},
    "features": {"overall", "overview", "general", "feature", "features"},
    "quantity": {
        *("count", "total", "comparison", "quantity", "quantities", "proportion", "proportions"),
        *("object", "objects"),
    },
}


def plain_type(question_type: str) -> str:
    """Less its case and separators: `Total Count` gives `total_count`."""
    return "_".join(re.findall(r"[^\W_]+", question_type.lower()))


@lru_cache(maxsize=1024)
def category_of(question_type: str) -> str | None:
    """One of `CATEGORIES`, or `None` for a type that we don't know."""
    words = set(plain_type(question_type).split("_")) - _FILLERS
    return next((name for name, known in _WORDS.items() if words and words <= known), None)
