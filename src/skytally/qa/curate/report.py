"""What curation removed, why, and how much of the set a model and people have looked at."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from skytally.qa.curate.decisions import Key, key_of
from skytally.qa.curate.screening import Screened
from skytally.qa.records import QAPair, Review

FORMAT_VERSION = 1


def why_removed(pair: QAPair) -> str | None:
    """A pair with several flags counts under its first."""
    if pair.review == "rejected":
        return "rejected"
    return pair.flags[0].kind if pair.flags and pair.review == "unreviewed" else None


class Report:
    def __init__(self, model: str | None, decisions: Iterable[Key]) -> None:
        self._model, self._unused = model, set(decisions)
        self._images = self._screened = self._unscreened = self._kept_unreviewed = 0
        self._failures: dict[str, str] = {}
        self._undecided_ids: set[str] = set()
        self._removed = Counter[str]()
        self._all, self._flagged, self._sample = Counter[str](), Counter[str](), Counter[str]()

    def add_image(self, screened: Screened) -> None:
        self._images += 1
        self._screened += screened.done
        self._unscreened += screened.failed
        if screened.error:
            self._failures[screened.record.image] = screened.error

    def add_pair(self, generated: QAPair, final: QAPair, sampled: bool) -> None:
        self._all[final.review] += 1
        self._flagged[final.review] += bool(generated.flags)
        self._sample[final.review] += sampled
        if why := why_removed(final):
            self._removed[why] += 1
        if final.review == "unreviewed":
            self._undecided_ids.add(key_of(generated).question_id)
            self._kept_unreviewed += not why
        else:
            self._unused.discard(key_of(generated))

    def as_json(self) -> dict[str, Any]:
        generated, removed, sample = self._all.total(), self._removed.total(), self._sample
        reviewed = sample.total() - sample["unreviewed"]
        return {
            "format_version": FORMAT_VERSION,
            "images": self._images,
            "generated": generated,
            "kept": generated - removed,
            "kept_unreviewed": self._kept_unreviewed,
            "removed": removed,
            "share_removed": _share(removed, generated),
            "removed_by_kind": dict(sorted(self._removed.items())),
            "review": _by_review(self._all),
            "flagged": _by_review(self._flagged),
            "sample": _by_review(sample) | {"rejection_rate": _share(sample["rejected"], reviewed)},
            "stale_decisions": self._stale(),
            "unused_decisions": len(self._unused),
            "screening": None if self._model is None else self._screening(),
        }

    def summary(self) -> str:
        generated, removed = self._all.total(), self._removed.total()
        kinds = ", ".join(f"{kind} {count}" for kind, count in sorted(self._removed.items()))
        why = f" ({removed / generated:.1%}: {kinds})" if removed else ""
        waiting = self._flagged["unreviewed"] + self._sample["unreviewed"]
        return (
            f"Kept {generated - removed} of {generated} pairs, {self._kept_unreviewed} of them "
            f"unreviewed, and removed {removed}{why}. Waiting for `skytally qa review`: {waiting}"
        )

    def warnings(self, decisions: Path) -> Iterator[str]:
        if stale := self._stale():
            yield (
                f"{decisions}: stale decisions, on pairs that have changed since: {len(stale)}; "
                "decide again in `skytally qa review`"
            )
        if self._failures:
            image, cause = next(iter(self._failures.items()))
            share = f"{self._unscreened} of {self._screened + self._unscreened}"
            yield f"screening failed on {share} pairs, first on {image}: {cause}"

    def _stale(self) -> list[str]:
        return sorted({key.question_id for key in self._unused} & self._undecided_ids)

    def _screening(self) -> dict[str, Any]:
        return {
            "model": self._model,
            "screened": self._screened,
            "failed": self._unscreened,
            "coverage": _share(self._screened, self._screened + self._unscreened),
            "failures": self._failures,
        }


def _by_review(counts: Counter[str]) -> dict[str, Any]:
    return {review: counts[review] for review in get_args(Review)}


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
