"""Answers in a model's words, each kept only if it says what the labels say."""

import re
from functools import partial

from skytally.qa.asking import Asker
from skytally.qa.curate.wording import in_digits
from skytally.qa.judge.rules import decide
from skytally.qa.records import ImageRecord, QAPair

_PROMPT = """\
Someone asks this about an aerial image: {question}
The true answer is: {answer}
Give that answer in your own words, as one natural sentence. Keep its numbers, and add no fact. \
Reply with the sentence alone."""


def phrased(asker: Asker, model: str, record: ImageRecord) -> tuple[ImageRecord, list[str]]:
    """Also gives the cause for each answer that keeps the template's words."""
    pairs, causes = [], []
    for pair in record.vqa_pairs:
        changes = {}
        if pair.source == "labels":
            prompt = _PROMPT.format(question=pair.question, answer=pair.answer)
            outcome = asker.ask(prompt, partial(_faithful, pair))
            if outcome.value is None:
                causes.append(f"for {record.id}, {outcome.error}")
            else:
                changes = {"answer": outcome.value, "worded_by": model}
        pairs.append(pair.model_copy(update=changes))
    return record.model_copy(update={"vqa_pairs": tuple(pairs)}), causes


def _faithful(pair: QAPair, reply: str) -> str:
    text = " ".join(reply.split()).strip('"')
    # It becomes the truth that others are judged by, so it must also be readable as such.
    for truth, answer in ((pair.answer, text), (text, pair.answer)):
        ruling = decide(pair.question_type, pair.question, truth, answer)
        if ruling.verdict != "correct":
            raise ValueError(ruling.reason)
    if invented := _numbers(text) - _numbers(pair.answer):
        raise ValueError(f"the labels don't give the number {min(invented)}")
    return text


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", in_digits(text)))
