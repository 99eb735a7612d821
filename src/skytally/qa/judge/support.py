"""How far an answer says what the truth says, by entailment both ways and by shared words.

Entailment of the truth alone is too strict: a true answer is a sentence with more detail than was
asked for, and a right answer seldom has all of it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from skytally.qa.judge.chances import Chances, Pair
from skytally.qa.judge.prose import statements, stems
from skytally.qa.judge.ruling import Ruling, ruled
from skytally.qa.questions import plain_type
from skytally.qa.records import Answer

_ENOUGH = 0.5
_MOST_WORDS = 80
_COUNTS = ("count", "total_count", "total")
_FILLERS = frozenset(
    stems(
        "a an the is are was be been there it its this that these those which of in on at to by "
        "with and or as from for such like including include also both mainly mostly primarily "
        "likely some several various image located visible show depict appear side part portion"
    )
)


class Claim(NamedTuple):
    """`lead` is the first statement of `said`, the answer. It is where models give their choice."""

    row: Answer
    said: str
    lead: str

    @classmethod
    def of(cls, row: Answer) -> "Claim":
        text = row.model_answer or ""
        sentences = [sentence.text for sentence in statements(text, row.question)] or [text]
        return cls(row, " ".join(sentences), sentences[0])

    @property
    def pairs(self) -> tuple[Pair, Pair]:
        return (_opening(self.said), self.row.answer), (self.row.answer, _opening(self.lead))


def weigh(claim: Claim, chances: Mapping[Pair, Chances]) -> Ruling:
    to_truth, from_truth = (chances[pair] for pair in claim.pairs)
    row = claim.row
    # The truth entails whatever the question took for granted.
    entailed = from_truth.entailment if _new_words(claim.lead, row.question) else 0.0
    reason = f"entails the truth at {to_truth.entailment:.2f}, follows from it at {entailed:.2f}"
    if plain_type(row.question_type) in _COUNTS:
        # "Several ships" follows from "80 ships", and entails "1 ship".
        return ruled(min(to_truth.entailment, entailed) >= _ENOUGH, f"the answer {reason}")
    wanted = _new_words(row.answer, row.question)
    shared = len(wanted.intersection(stems(claim.said))) / max(len(wanted), 1)
    conflict = to_truth.contradiction * from_truth.contradiction
    return ruled(
        to_truth.entailment + entailed + shared - conflict >= _ENOUGH,
        f"the answer {reason}, conflicts at {conflict:.2f}, and has {shared:.0%} of its key words",
    )


def _new_words(text: str, question: str) -> set[str]:
    return set(stems(text)).difference(stems(question), _FILLERS)


def _opening(text: str) -> str:
    return " ".join(text.split()[:_MOST_WORDS])
