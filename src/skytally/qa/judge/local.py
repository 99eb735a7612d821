"""The `local` judge: the rules first, and an entailment model for what they leave."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from skytally.cache import ItemCache, digest, json_kind
from skytally.models.backends import Models
from skytally.models.protocols import Entailer
from skytally.qa.judge.rules import decide_choice, has_rules, judge_by_rules
from skytally.qa.judge.rules.tokens import statements, stems
from skytally.qa.judge.rulings import (
    Judgment,
    Ruling,
    is_caption,
    nothing_to_judge,
    ruled,
    unscored,
)
from skytally.qa.questions import plain_type
from skytally.qa.records import Answer

_ROWS_AT_ONCE = 128

TextPair = tuple[str, str]
"""A premise and a hypothesis."""

_THRESHOLD = 0.5
_MOST_WORDS = 80
_COUNT_TYPES = ("count", "total_count", "total")
_FILLERS = frozenset(
    stems(
        "a an the is are was be been there it its this that these those which of in on at to by "
        "with and or as from for such like including include also both mainly mostly primarily "
        "likely some several various image located visible show depict appear side part portion"
    )
)


def judge_locally(rows: Iterable[Answer], models: Models, cache: ItemCache) -> Iterator[Judgment]:
    """Judge by the rules, and the rest by entailment. The model loads only if it is needed."""
    remaining = iter(rows)
    while window := list(islice(remaining, _ROWS_AT_ONCE)):
        cases = [_settle_by_rules(row) or Claim.from_row(row) for row in window]
        pairs = [pair for case in cases if isinstance(case, Claim) for pair in case.pairs]
        probabilities = cached_entailment(models.entailer, pairs, cache) if pairs else {}
        for row, case in zip(window, cases, strict=True):
            if not isinstance(case, Claim):
                yield Judgment(row, case)
            elif probabilities.keys() >= set(case.pairs):
                yield Judgment(row, weigh_claim(case, probabilities), by_entailer=True)
            else:
                cause = "the entailer gave a value that is not finite"
                yield Judgment(row, unscored(cause), fault="request")


def _settle_by_rules(row: Answer) -> Ruling | None:
    """Return the ruling if no model is needed, and else `None`."""
    ruling = judge_by_rules(row)
    if is_caption(row) or nothing_to_judge(row):
        return ruling
    if not has_rules(row.question_type):
        ruling = decide_choice(row.question, row.answer, row.model_answer or "")
    return None if ruling.verdict == "unscored" else ruling


class Probabilities(NamedTuple):
    entailment: float
    neutral: float
    contradiction: float


_ENTAILMENTS = json_kind("entailments", Probabilities)


def cached_entailment(
    model: Entailer, pairs: Iterable[TextPair], cache: ItemCache
) -> dict[TextPair, Probabilities]:
    """Return each pair's probabilities, running the model once on those not cached."""
    keys = {pair: digest(pair, model.fingerprint) for pair in pairs}
    known = {pair: hit for pair, key in keys.items() if (hit := cache.look_up(_ENTAILMENTS, key))}
    if missing := [pair for pair in keys if pair not in known]:
        cache.prepare(_ENTAILMENTS, keys[missing[0]])
        for pair, row in zip(missing, model.entail(missing), strict=True):
            if np.isfinite(row).all():  # else the pair is left out
                known[pair] = Probabilities(*row.tolist())
                cache.store(_ENTAILMENTS, keys[pair], known[pair])
    return known


class Claim(NamedTuple):
    """An answer's statements, and the first of them, `lead`, where models give their choice."""

    row: Answer
    full_text: str
    lead: str

    @classmethod
    def from_row(cls, row: Answer) -> "Claim":
        text = row.model_answer or ""
        sentences = [sentence.text for sentence in statements(text, row.question)] or [text]
        return cls(row, " ".join(sentences), sentences[0])

    @property
    def pairs(self) -> tuple[TextPair, TextPair]:
        truth = self.row.answer
        return (_first_words(self.full_text), truth), (truth, _first_words(self.lead))


def weigh_claim(claim: Claim, probabilities: Mapping[TextPair, Probabilities]) -> Ruling:
    """Rule on an answer by entailment in both directions, and by shared key words.

    Entailment of the truth alone is too strict: the truth is a sentence with more detail than was
    asked for, and a right answer seldom has all of it.
    """
    to_truth, from_truth = (probabilities[pair] for pair in claim.pairs)
    row = claim.row
    # The truth entails whatever the question took for granted.
    entailed = from_truth.entailment if _new_words(claim.lead, row.question) else 0.0
    reason = f"entails the truth at {to_truth.entailment:.2f}, follows from it at {entailed:.2f}"
    if plain_type(row.question_type) in _COUNT_TYPES:
        # "Several ships" follows from "80 ships", and entails "1 ship".
        return ruled(min(to_truth.entailment, entailed) >= _THRESHOLD, f"the answer {reason}")
    wanted = _new_words(row.answer, row.question)
    shared = len(wanted.intersection(stems(claim.full_text))) / max(len(wanted), 1)
    conflict = to_truth.contradiction * from_truth.contradiction
    return ruled(
        to_truth.entailment + entailed + shared - conflict >= _THRESHOLD,
        f"the answer {reason}, conflicts at {conflict:.2f}, and has {shared:.0%} of its key words",
    )


def _new_words(text: str, question: str) -> set[str]:
    """Return the stems of a text that are neither in the question nor fillers."""
    return set(stems(text)).difference(stems(question), _FILLERS)


def _first_words(text: str) -> str:
    return " ".join(text.split()[:_MOST_WORDS])
