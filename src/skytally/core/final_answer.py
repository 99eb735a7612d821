"""Where a language model's answer lies in its reply: after its reasoning, and within its marks."""

import re
from collections.abc import Iterator

_THOUGHT = (
    r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reasoning|analysis|reflection|scratchpad|rationale)"
)
_REASONING_START = re.compile(
    rf"[<\[◁]{_THOUGHT}[>\]▷]|<\|(?:begin_of|start)_{_THOUGHT}\|>|<\|channel\|?>{_THOUGHT}"
    r"|<unused94>|^\s*(?:(?-i:analysis(?=[A-Z]))|here is my thought process:|thinking\.\.\.\n)",
    re.IGNORECASE,
)
# Many chat templates write the opening mark themselves, so a reply may have only the closing one.
_REASONING_END = re.compile(
    rf"[<\[◁]/{_THOUGHT}[>\]▷]|<\|end(?:_of)?_{_THOUGHT}\|>|<channel\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal|<unused95>|here is my response:"
    r"|\.\.\.done thinking\.|\n#+ final (?:response|answer):?(?=\s)",
    re.IGNORECASE,
)
_ANSWER = r"(?:(?:final[_ -]?)?answer|final|conclusion|solution|response|result|output)"
_MARK_START = re.compile(
    rf"[<\[]{_ANSWER}[>\]]|<\|(?:begin_of|start)_(?:box|{_ANSWER})\|>|<\|box_start\|>",
    re.IGNORECASE,
)
_MARK_END = re.compile(
    rf"[<\[]/{_ANSWER}[>\]]|<\|end(?:_of)?_(?:box|{_ANSWER})\|>|<\|box_end\|>", re.IGNORECASE
)
_CLOSING_ANSWER = re.compile(r"<answer>[^<]*+</answer>\s*+$", re.IGNORECASE)
_BOXED = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]*+)\}")
_CONTROL_TOKEN = re.compile(r"<\|\w{1,24}\|>|</s>|<(?:end_of_\w{1,12}|eos)>")


def has_reasoning(reply: str) -> bool:
    return bool(_REASONING_START.search(reply) or _REASONING_END.search(reply))


def after_reasoning(reply: str) -> str:
    """Return what follows the reasoning: nothing, if the reply ends inside it."""
    rest = _REASONING_END.split(reply)[-1]
    if not _REASONING_START.search(rest):
        return rest
    # A model may give its answer without closing its reasoning.
    answered = _CLOSING_ANSWER.search(rest)
    return answered[0] if answered else ""


def final_answer(reply: str) -> str:
    """Return what a reply marks as its answer, or else all that follows its reasoning.

    Marks that differ single out nothing, so then they are only removed.
    """
    text = after_reasoning(reply)
    text = _the_one(_tagged(text)) or _MARK_END.sub(" ", _MARK_START.sub(" ", text))
    text = _the_one(match[1] for match in _BOXED.finditer(text)) or _BOXED.sub(r"\1", text)
    return _CONTROL_TOKEN.sub("", _LATEX_TEXT.sub(r"\1", text)).strip()


def _tagged(text: str) -> Iterator[str]:
    """Yield the innermost marked texts. The last may lack its closing mark."""
    parts = _MARK_START.split(text)[1:]
    for number, part in enumerate(parts, 1):
        inside, *after = _MARK_END.split(part, maxsplit=1)
        if after or number == len(parts):
            yield inside


def _the_one(texts: Iterator[str]) -> str | None:
    distinct = {text.strip() for text in texts} - {""}
    return distinct.pop() if len(distinct) == 1 else None
