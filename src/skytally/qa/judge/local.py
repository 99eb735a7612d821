"""The `local` judge: the rules first, and an entailment model for what they leave."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from skytally.cache import ItemCache, digest, json_kind
from skytally.models.backends import Models
from skytally.models.protocols import Entailer
from skytally.qa.judge.rules import judge_by_rules
from skytally.qa.judge.rules.tokens import statements, stems
from skytally.qa.judge.rulings import Judgment, Ruling, ruled, unscored
from skytally.qa.records import Answer

_ROWS_AT_ONCE = 128

TextPair = tuple[str, str]
"""A premise and a hypothesis."""

_LEAD_WORDS, _MOST_WORDS = 36, 120
_CLEAR_LEAD, _CLEAR_CONFLICT = 0.5, 0.98
_SUPPORTED, _UNSUPPORTED = 1.2, 0.3
_ASKS_FOR_NEW_WORDS = re.compile(r"(?:what|where|which|how|why|who)\b(?!.* or )", re.IGNORECASE)
_OPTIONS = re.compile(r"\b(?:\S+ ){1,2}or(?: \S+){1,3}")
_SAME_WORDS = {
    word: stems(words)[0]
    for words in (
        *("top upper north northern", "bottom lower south southern", "left west western"),
        *("right east eastern", "center centre central middle"),
        "near close beside adjacent next along alongside border bordering",
        *("building house home structure housing", "tree forest woodland wooded"),
        *("water pond lake reservoir", "agricultural agriculture farm farmland cropland crop"),
        *("road street roadway", "grass grassy lawn"),
    )
    for word in stems(words)
}
_FILLERS = frozenset(
    stems(
        "a an the is are was be been there it its this that these those which of in on at to by "
        "with and or as from for such like including include also both mainly mostly primarily "
        "likely some several various image located visible show depict appear side part portion "
        "here what i can see identify based following type"
    )
)


def judge_locally(rows: Iterable[Answer], models: Models, cache: ItemCache) -> Iterator[Judgment]:
    """Judge by the rules, and the rest by entailment. The model loads only if it is needed."""
    remaining = iter(rows)
    while window := list(islice(remaining, _ROWS_AT_ONCE)):
        cases = [_case_of(row) for row in window]
        pairs = [pair for case in cases if not isinstance(case, Ruling) for pair in case.pairs]
        probabilities = cached_entailment(models.entailer, pairs, cache) if pairs else {}
        for row, case in zip(window, cases, strict=True):
            if isinstance(case, Ruling):
                yield Judgment(row, case)
            elif probabilities.keys() >= set(case.pairs):
                ruling = case.weigh(*(probabilities[pair] for pair in case.pairs))
                yield Judgment(row, ruling, by_entailer=True)
            else:
                cause = "the entailer gave a value that is not finite"
                yield Judgment(row, unscored(cause), fault="request")


def _case_of(row: Answer) -> "Ruling | Choice | OpenAnswer":
    ruling = judge_by_rules(row)
    if ruling.is_final:
        return ruling
    sentences = [sentence.text for sentence in statements(row.final_answer, row.question)]
    if ruling.claims and sentences:
        return Choice(_first_words(sentences, _MOST_WORDS), ruling.claims)
    if _ASKS_FOR_NEW_WORDS.match(row.question):
        asked = _FILLERS.union(stems(row.question))
        sentences = [sentence for sentence in sentences if not asked.issuperset(stems(sentence))]
    if not sentences:
        return ruled(False, "the answer adds nothing to the question")
    return OpenAnswer(row, sentences)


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


class Choice(NamedTuple):
    """An answer that the rules can read in several ways. The first of `claims` is the truth."""

    text: str
    claims: tuple[str, ...]

    @property
    def pairs(self) -> list[TextPair]:
        return [(self.text, claim) for claim in self.claims]

    def weigh(self, *chances: Probabilities) -> Ruling:
        true, *others = (chance.entailment for chance in chances)
        rival = max(others, default=0.0)
        reason = f"the answer entails the truth at {true:.2f}, and another reading at {rival:.2f}"
        if abs(true - rival) >= _CLEAR_LEAD:
            return ruled(true > rival, reason)
        if (conflict := chances[0].contradiction) >= _CLEAR_CONFLICT:
            return ruled(False, f"the answer contradicts the truth at {conflict:.2f}")
        return unscored(reason)


class OpenAnswer(NamedTuple):
    """An answer in free words. Only its lead can earn credit, so that saying more gains nothing."""

    row: Answer
    sentences: list[str]

    @property
    def lead(self) -> str:
        return _first_words(self.sentences, _LEAD_WORDS)

    @property
    def pairs(self) -> list[TextPair]:
        truth = _first_words([self.row.answer], _MOST_WORDS)
        return [(self.lead, truth), (truth, _first_words(self.sentences[:1], _LEAD_WORDS))]

    def weigh(self, to_truth: Probabilities, from_truth: Probabilities) -> Ruling:
        """Add up entailment in both directions and shared key words, less any contradiction.

        Entailment of the truth alone is too strict: the truth has more detail than was asked for.
        """
        wanted, said = (
            _key_words(text, self.row.question) for text in (self.row.answer, self.lead)
        )
        recall, precision = (len(wanted & said) / max(len(words), 1) for words in (wanted, said))
        conflict = to_truth.contradiction * from_truth.contradiction
        support = to_truth.entailment + from_truth.entailment + recall + precision - conflict
        reason = (
            f"support of {support:.2f}: the answer entails the truth at {to_truth.entailment:.2f}, "
            f"follows from it at {from_truth.entailment:.2f} and conflicts at {conflict:.2f}; they "
            f"share {recall:.0%} of the truth's key words, and {precision:.0%} of the answer's"
        )
        if support >= _SUPPORTED or support < _UNSUPPORTED or conflict >= _CLEAR_CONFLICT:
            return ruled(support >= _SUPPORTED, reason)
        return unscored(reason)


def _key_words(text: str, question: str) -> set[str]:
    """Return a text's stems, less fillers and what the question takes for granted."""
    own, granted = (
        {_SAME_WORDS.get(word, word) for word in stems(part) if word not in _FILLERS}
        for part in (text, _OPTIONS.sub("", question))
    )
    return own - granted


def _first_words(sentences: Iterable[str], most: int) -> str:
    return " ".join(" ".join(sentences).split()[:most])
