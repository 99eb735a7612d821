"""Reading a language model's judgment. Each reader raises `ValueError` rather than guess."""

import re

_SCORE = re.compile(r"(\d{1,3}(?:\.\d+)?)(?: ?(?:/|out of) ?100)?")
_REASON = re.compile(r"<reason>(.*?)(?:</reason>|$)", re.IGNORECASE | re.DOTALL)
_VERDICTS = {"correct": True, "wrong": False, "incorrect": False}


def read_verdict(reply: str) -> bool:
    """Whether the answer was judged correct."""
    said = {_VERDICTS.get(text) for text in _tagged("judge", reply)}
    if len(said) != 1 or (verdict := said.pop()) is None:
        raise ValueError("its judge tags don't hold just one of Correct and Wrong")
    return verdict


def read_score(reply: str) -> float:
    found = [_SCORE.fullmatch(text) for text in _tagged("score", reply)]
    said = {float(match[1]) if match else None for match in found}
    if len(said) != 1 or (score := said.pop()) is None or score > 100:
        raise ValueError("its score tags don't hold just one number from 0 to 100")
    return score


def ends_within_score(reply: str) -> bool:
    """If such a reply was cut off, its 8 may have been on the way to 85."""
    return re.search(r"<score>[^<]*$", reply, re.IGNORECASE) is not None


def read_reason(reply: str) -> str:
    match = _REASON.search(reply.rpartition("</think>")[2])
    return (match[1].strip() if match else "") or "the judge gave no reason"


def _tagged(tag: str, reply: str) -> list[str]:
    """With no closing tag, the value ends with its line or its sentence, or at the next tag."""
    values = re.findall(rf"<{tag}>\s*([^<\n]*)", reply.lower())
    if not values:
        raise ValueError(f"it has no <{tag}> tag")
    return [value.partition(". ")[0].strip("*\"'. \t\r") for value in values]
