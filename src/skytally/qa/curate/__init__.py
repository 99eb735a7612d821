"""Curation: rule checks, screening by a model and people's decisions, with a report."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from skytally.cache import ItemCache, digest
from skytally.core.errors import InputError
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params import Params
from skytally.params.qa import CurateParams
from skytally.qa.balance import FEWEST_TO_BALANCE, choice_of, surplus
from skytally.qa.curate.decisions import (
    DecisionKey,
    ReviewDecision,
    apply_decision,
    key_of,
    read_decisions,
)
from skytally.qa.curate.rules import checked_by_rules
from skytally.qa.curate.screening import Screened, screen
from skytally.qa.folder import QAFolder
from skytally.qa.prompting import Asker
from skytally.qa.records import Flag, ImageRecord, ListedImage, QAPair, Review
from skytally.qa.rows import ratio, read_counts, read_rows, write_json, write_rows

logger = logging.getLogger(__name__)

_GUESSABLE = Flag(kind="guessable", reason="Too many questions like it have the same answer.")
_FEWEST_IMAGES = 20
"""Balancing a smaller set would leave next to nothing of it."""


def curate(
    folder: QAFolder, decisions: Path, params: Params, models: Models, cache: ItemCache
) -> None:
    """Join both tracks, flag and review pairs, and write the kept, removed and queued ones.

    A fixed set passes as it is.
    """
    reviewed = {} if folder.is_fixed else read_decisions(decisions)
    decided_ids = {key.question_id for key in reviewed}
    report = Report(params.curate.model, reviewed)
    removed, queue = list[ImageRecord](), list[ImageRecord]()

    def sort_pairs(screened: Screened) -> ImageRecord:
        record = screened.record
        kept, dropped, queued = list[QAPair](), list[QAPair](), list[QAPair]()
        report.add_image(screened)
        for pair in record.vqa_pairs:
            final = apply_decision(pair, reviewed.get(key_of(pair)))
            sampled = not folder.is_fixed and _is_sampled(pair, params.curate)
            report.add_pair(pair, final, sampled)
            (dropped if why_removed(final) else kept).append(final)
            # A pair whose decision went stale needs another look, and a decision may be regretted.
            if _is_doubted(pair) or sampled or key_of(pair).question_id in decided_ids:
                queued.append(pair)
        removed.extend(_record_with(record, dropped))
        queue.extend(_record_with(record, queued))
        return record.model_copy(update={"vqa_pairs": tuple(kept)})

    screened: Iterable[Screened]
    if folder.is_fixed:
        screened = map(Screened, read_rows(folder.fixed, ImageRecord))
    else:
        checked = [checked_by_rules(row, params.ask.uncountable) for row in joined_records(folder)]
        # First, so that nothing guessable is paid for; and again, as screening may leave it uneven.
        checked = _balanced(checked, reviewed, params.curate.seed)
        results = list(_screen_all(checked, folder, params.curate, models, cache))
        records = _balanced([result.record for result in results], reviewed, params.curate.seed)
        screened = (replace(a, record=b) for a, b in zip(results, records, strict=True))
    write_rows(folder.curated, map(sort_pairs, screened))
    write_rows(folder.removed, removed)
    write_rows(folder.review_queue, queue)
    write_json(folder.curation, report.as_json(), indent=1)
    for warning in report.warnings(decisions):
        logger.warning("%s", warning)
    logger.info("%s", report.summary())


def _balanced(
    records: Sequence[ImageRecord], reviewed: Mapping[DecisionKey, ReviewDecision], seed: int
) -> list[ImageRecord]:
    """Flag the pairs that would make an answer a good guess. What a person has kept stays."""
    finals = (apply_decision(p, reviewed.get(key_of(p))) for r in records for p in r.vqa_pairs)
    pairs = sorted(
        (pair for pair in finals if not why_removed(pair)),
        key=lambda pair: (pair.review == "unreviewed", digest("balance", seed, pair.question_id)),
    )
    asked = [(pair, choice) for pair in pairs if (choice := choice_of(pair))]
    if len(records) < _FEWEST_IMAGES:
        sizes = Counter(choice.kind for _, choice in asked)
        asked = [both for both in asked if sizes[both[1].kind] >= FEWEST_TO_BALANCE]
    extra = (asked[position][0] for position in surplus([choice for _, choice in asked]))
    ids = {pair.question_id for pair in extra if pair.review == "unreviewed"}

    def flagged(pair: QAPair) -> QAPair:
        return pair.model_copy(update={"flags": (_GUESSABLE,)}) if pair.question_id in ids else pair

    return [r.model_copy(update={"vqa_pairs": tuple(map(flagged, r.vqa_pairs))}) for r in records]


def _is_doubted(pair: QAPair) -> bool:
    return bool(pair.flags) and pair.flags != (_GUESSABLE,)


def _screen_all(
    records: Iterable[ImageRecord],
    folder: QAFolder,
    params: CurateParams,
    models: Models,
    cache: ItemCache,
) -> Iterator[Screened]:
    if params.model is None:
        return map(Screened, records)
    asker = Asker(models.chat(params.model), params, "curate", cache)
    size = params.pairs_per_request
    return ask_each(asker.model, lambda record: screen(record, folder.root, asker, size), records)


def _is_sampled(pair: QAPair, params: CurateParams) -> bool:
    """Draw a pair for review by its own id, so that other pairs don't affect the draw."""
    draw = int(digest("sample", params.seed, pair.question_id)[:12], 16) / 16**12
    return not pair.flags and draw < params.sample


def _record_with(record: ImageRecord, pairs: list[QAPair]) -> list[ImageRecord]:
    """Return a brief copy of the record with only these pairs, or nothing if there are none."""
    shown = record.model_dump(include={"id", "image", "split", "counts"}, exclude_none=True)
    return [ImageRecord(**shown, vqa_pairs=tuple(pairs))] if pairs else []


def joined_records(folder: QAFolder) -> Iterator[ImageRecord]:
    """Yield each listed image with its counts, its label pairs and then its description pairs."""
    images = list(read_rows(folder.image_list, ListedImage))
    ids, counts = {image.id for image in images}, read_counts(folder.labels)
    asked, described = _by_id(folder.label_pairs, ids), _by_id(folder.descriptions, ids)
    for image in images:
        bare = ImageRecord(id=image.id, image=image.image)
        labels, description = asked.pop(image.id, bare), described.pop(image.id, bare)
        known = {"split": image.split, "counts": counts.get(image.id), "error": description.error}
        known["described_by"] = description.described_by or labels.described_by
        yield ImageRecord.model_validate(
            {
                "id": image.id,
                "image": image.image,
                "tags": description.tags or labels.tags,
                "relations": description.relations or labels.relations,
                "vqa_pairs": labels.vqa_pairs + description.vqa_pairs,
            }
            | {key: value for key, value in known.items() if value is not None}
        )


def _by_id(path: Path, listed: Collection[str]) -> dict[str, ImageRecord]:
    """Read one track's records by image id, refusing repeated or unlisted images."""
    records: dict[str, ImageRecord] = {}
    for record in read_rows(path, ImageRecord):
        if record.id not in listed or record.id in records:
            fault = "stands twice" if record.id in records else "is not in the list of images"
            raise InputError(f"{path}: the image {record.id!r} {fault}; generate the set again")
        records[record.id] = record
    return records


def why_removed(pair: QAPair) -> str | None:
    """Return "rejected", or the kind of an unreviewed pair's first flag, or `None` if it stays."""
    if pair.review == "rejected":
        return "rejected"
    return pair.flags[0].kind if pair.flags and pair.review == "unreviewed" else None


class Report:
    """Counts what curation removed and why, and how much was screened and reviewed."""

    def __init__(self, model: str | None, decisions: Iterable[DecisionKey]) -> None:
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
        self._flagged[final.review] += _is_doubted(generated)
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
            "format_version": 1,
            "images": self._images,
            "generated": generated,
            "kept": generated - removed,
            "kept_unreviewed": self._kept_unreviewed,
            "removed": removed,
            "share_removed": ratio(removed, generated),
            "removed_by_kind": dict(sorted(self._removed.items())),
            "review": _by_review(self._all),
            "flagged": _by_review(self._flagged),
            "sample": _by_review(sample) | {"rejection_rate": ratio(sample["rejected"], reviewed)},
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
            yield f"screening failed on {share} pairs, now held back; first on {image}: {cause}"

    def _stale(self) -> list[str]:
        return sorted({key.question_id for key in self._unused} & self._undecided_ids)

    def _screening(self) -> dict[str, Any]:
        return {
            "model": self._model,
            "screened": self._screened,
            "failed": self._unscreened,
            "coverage": ratio(self._screened, self._screened + self._unscreened),
            "failures": self._failures,
        }


def _by_review(counts: Counter[str]) -> dict[str, Any]:
    return {review: counts[review] for review in get_args(Review)}
