"""Classifying a question: its category among RSVLM-QA's six, and the classes it asks about."""

import re
from functools import lru_cache

OTHER = "other"
CATEGORIES = ("spatial", "quantity", "presence", "features", "objects", "captions")
LABEL_TYPES = ("count", "presence", "comparison", "total_count")

# The fixed options of the questions about geometry. Each axis runs from its start to its end.
SIDES = (("top", "bottom"), ("left", "right"))
RELATIONS = (("above", "below"), ("to the left of", "to the right of"))
SHARES = ("less than a quarter", "between a quarter and a half", "more than half")

_FILLERS = {"or", "and", "image"}
_CATEGORY_WORDS = {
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


_LONGEST_QUESTION = 2000
_PICTURE = r"(?:\w+ )?(?:image|picture|photo|photograph|scene|tile|landscape)"
_SEEN = r"(?:present|visible|shown|seen|detected|depicted|pictured|found)"
_TAIL = re.compile(
    rf"(?: (?:are|is)(?: there)?| (?:can|do) you (?:see|count)| can be| appears?)?(?: {_SEEN})?"
    rf"(?: in total| altogether)?(?: (?:in|on|within) (?:the|this) {_PICTURE}"
    rf"| does (?:the|this) {_PICTURE} (?:show|contain|have))?(?: in total| altogether)?$",
    re.IGNORECASE,
)
_ANY = r"(?:any |an? |some )?"
_QUESTION_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?:are|is) there (?:more|fewer|less) (.+?) (?:or|than) (?:more |fewer |less )?(.+)",
        r"(?:are|is) there as (?:many|much) (.+?) as (.+)",
        r"which (?:are|is) (?:there )?more [^,:]+[,:] (.+?) or (.+)",
        r"which (?:covers|occupies|takes up) (?:more|less)[^,:]*[,:] "
        r"(?:the )?(.+?) or (?:the )?(.+)",
        r"(?:are|is) (.+?) or (.+?) more (?:common|numerous|prevalent|abundant)",
        r"what is the (?:total |combined )?(?:number|count) of (.+)",
        r"(?:in total, )?how many (.+)",
        rf"(?:are|is) there {_ANY}(.+)",
        rf"does (?:the|this) {_PICTURE} (?:contain|show|have|include) {_ANY}(.+)",
        rf"(?:can|do) you see {_ANY}(.+)",
        r"(?:are|is) any (.+)",
    )
]
_SEPARATOR = re.compile(r", (?:and |or )?| and ", re.IGNORECASE)
# "Cars near the road" is no class, and to count all cars would answer another question.
_QUALIFIED = re.compile(
    r"\b(?:the|this|that|which|are|is|there|than|in|on|at|near|next|along|around|between|with)"
    r"(?: |$)",
    re.IGNORECASE,
)
_RELATED = re.compile(
    r"\b(?:is|are) (?:the )?(.+?) (?:above|to the left of) or (?:below|to the right of) "
    r"(?:the )?(.+?)\?",
    re.IGNORECASE,
)
_NO_CLASS = {"object", "objects", "things", "items", "anything"}


def plain_type(question_type: str) -> str:
    """Normalize a question type's case and separators: `Total Count` gives `total_count`."""
    return "_".join(re.findall(r"[^\W_]+", question_type.lower()))


@lru_cache(maxsize=1024)
def category_of(question_type: str) -> str | None:
    """Return the type's category, one of `CATEGORIES`, or `None` if the type is unknown."""
    words = set(plain_type(question_type).split("_")) - _FILLERS
    return next((name for name, known in _CATEGORY_WORDS.items() if words and words <= known), None)


def related(question: str) -> tuple[str, ...]:
    """Return the two classes of a question such as "Is the ship above or below the bridge?"."""
    match = _RELATED.search(question[:_LONGEST_QUESTION])
    return match.groups() if match else ()


def subjects(question: str) -> tuple[str, ...]:
    """Return the class names that a count, presence or comparison question asks about, if any."""
    if len(question) > _LONGEST_QUESTION:
        return ()
    asked = _TAIL.sub("", " ".join(question.partition("?")[0].split()).rstrip("."), count=1)
    match = next(filter(None, (form.fullmatch(asked) for form in _QUESTION_FORMS)), None)
    if match is None:
        return ()
    names = match.groups() if len(match.groups()) > 1 else _SEPARATOR.split(match[1])
    if any(not name or name.lower() in _NO_CLASS or _QUALIFIED.search(name) for name in names):
        return ()
    return tuple(names)
