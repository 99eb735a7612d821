"""Section 4.3: from embedded masks and counts to labelled objects."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import scipy

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.results import ImageResult, NearMiss
from skytally.core.usage import total_tokens
from skytally.imagery.silhouettes import Silhouette
from skytally.models.backends import Models
from skytally.models.protocols import Reply, Vectors
from skytally.params import Params
from skytally.recognition.assignment import Assignment, assign
from skytally.recognition.counting import Counted, Counting
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.evidence import objectness
from skytally.recognition.examples import Examples
from skytally.recognition.finder import Finder
from skytally.recognition.footprints import Floats, Footprints
from skytally.recognition.merging import Matched, SceneMerger
from skytally.recognition.planning import Plan
from skytally.recognition.thin import with_thin_parts_joined
from skytally.recognition.values import Baseline, ViewValues
from skytally.recognition.vote import are_repeats, vote, without_limbs
from skytally.recognition.words import Words, cosines

_SIZE_ROUNDS, _FEWEST_FOR_A_SIZE = 2, 3
_COST_OF_A_REPEAT = 4.0
_NEAR, _MOST_NEAR_MISSES = 0.5, 5
"""A near miss falls short of the threshold by under these log-odds."""
_GRID_CELLS, _GRID_STABILITY = (64, 64), 0.9


class Matcher(ABC):
    def __init__(self, candidates: Sequence[str], params: Params) -> None:
        """`candidates` are the labels to vote for in an image that has no counts."""
        self._candidates, self._params = list(candidates), params
        self._least = float(scipy.special.logit(params.match.vote_threshold))
        self.solver_seconds = 0.0

    @abstractmethod
    def vote(self, values: ViewValues) -> tuple[Instances, Instances]:
        """Label a view's masks with no counts. Return the objects, and the near misses."""

    @abstractmethod
    def rate(self, values: ViewValues, counts: Counts) -> Matched:
        """Rate each admitted mask for each label, as (masks, 3, labels). Some count is over 0.

        The three are the fit that `hold_to` maximises, the score to report, and the log length.
        """

    def hold_to(self, rated: Matched, counts: Counts) -> Instances:
        """Choose among the rated masks so that the counts hold."""
        if rated.ratings is None or not rated.objects:
            return Instances.empty()
        (fit, scores, sizes), numbers = rated.ratings.transpose(1, 0, 2), list(counts.values())
        chosen, weight = self._assign(fit, numbers), self._params.match.like_sizes
        for _ in range(_SIZE_ROUNDS if weight and self._params.learns else 0):
            chosen = self._assign(fit - weight * _size_gaps(sizes, chosen), numbers)
        return _labelled(rated.objects, chosen, list(counts), scores)

    def _assign(self, similarity: Floats, counts: Sequence[int]) -> Assignment:
        start = time.perf_counter()
        chosen = assign(similarity, counts, self._params.match.solver)
        self.solver_seconds += time.perf_counter() - start
        return chosen


class LearnedMatcher(Matcher):
    """The default method. There is no finder if no view had anything to learn from."""

    def __init__(self, candidates: Sequence[str], params: Params, finder: Finder | None) -> None:
        super().__init__(candidates, params)
        self._finder = finder

    def vote(self, values: ViewValues) -> tuple[Instances, Instances]:
        if values.picture.is_blank or not values.candidates.masks:
            return Instances.empty(), Instances.empty()
        view, labels = values.candidates, self._candidates
        odds, words = self._odds(values, labels)
        # All masks take part, so that one which runs off the tile suppresses its own parts.
        chosen = without_limbs(vote(odds, view.footprints, self._least - _NEAR), view.footprints)
        masks = _labelled(view.masks, chosen, labels, scipy.special.expit(odds))
        is_sure = masks.scores > self._params.match.vote_threshold
        objects, near = (masks.select(np.flatnonzero(rows)) for rows in (is_sure, ~is_sure))
        by_label = dict(zip(labels, words.T, strict=True))
        return with_thin_parts_joined(objects, view, by_label, values.picture), near

    def rate(self, values: ViewValues, counts: Counts) -> Matched:
        if values.picture.is_blank or not values.masks:
            return _unrated(counts)
        view, rows = values.candidates.select(values.admitted), values.admitted
        counted = [label for label, count in counts.items() if count]
        odds = np.full((len(rows), len(counts)), self._least - _COST_OF_A_REPEAT)
        odds[:, np.flatnonzero(list(counts.values()))] = self._odds(values, counted)[0][rows]
        fit = odds - _COST_OF_A_REPEAT * are_repeats(odds, view.footprints)
        return _rated(view.masks, fit, scipy.special.expit(odds), view.log_lengths[:, None])

    def _odds(self, values: ViewValues, labels: Sequence[str]) -> tuple[Floats, Floats]:
        """The log-odds by all the evidence, and by the words alone."""
        assert self._finder is not None
        view, columns = values.candidates, self._finder.columns(labels)
        odds, words, _ = self._finder.judge(view, values.proposal_embeddings, values.view.scale > 1)
        return odds[:, columns], words[:, columns]


class GridMatcher(Matcher):
    """The paper's method, and the threshold baseline: every mask of a grid is embedded."""

    def __init__(
        self,
        candidates: Sequence[str],
        params: Params,
        models: Models,
        cache: ItemCache,
        examples: Examples | None = None,
    ) -> None:
        super().__init__(candidates, params)
        self._models, self._cache, self._examples = models, cache, examples

    def vote(self, values: ViewValues) -> tuple[Instances, Instances]:
        """The paper's matching needs counts, and cosines can't give them."""
        if not (masks := values.masks):
            return Instances.empty(), Instances.empty()
        footprints = Footprints(masks, values.picture.size_wh, _GRID_CELLS)
        quality = _GRID_STABILITY * masks.scores.clip(0.7, 1)
        shape = objectness(footprints, quality, np.log(footprints.lengths))
        voted = vote(self._words.odds(values.embeddings) + shape, footprints, self._least)
        scores = self.similarities(values.embeddings, self._candidates)
        chosen = self._assign(scores, np.bincount(voted.labels).tolist())
        return _labelled(masks, chosen, self._candidates, scores), Instances.empty()

    def rate(self, values: ViewValues, counts: Counts) -> Matched:
        if not values.masks:
            return _unrated(counts)
        scores = self.similarities(values.embeddings, list(counts))
        return _rated(values.masks, scores, scores, np.zeros((len(scores), 1)))

    def similarities(self, embeddings: Vectors, labels: Sequence[str]) -> Floats:
        """Of each mask by itself, as (masks, labels): cosines or, for `softmax`, probabilities."""
        if self._params.match.scoring == "cosine":
            return cosines(embeddings, self._embed(labels))
        return self.probabilities(embeddings)

    def probabilities(self, embeddings: Vectors) -> Floats:
        probabilities: Floats = scipy.special.expit(self._words.odds(embeddings))
        return probabilities

    @cached_property
    def _words(self) -> Words:
        return Words.of(self._candidates, self._params, self._embed, self._examples)

    @cached_property
    def _embed(self) -> LabelEmbeddings:
        return LabelEmbeddings(self._params.match.templates, self._models.embedder, self._cache)


def _rated(masks: Instances, fit: Floats, scores: Floats, log_lengths: Floats) -> Matched:
    ratings = np.stack(np.broadcast_arrays(fit, scores, log_lengths), axis=1)
    return Matched(replace(masks, scores=fit.max(axis=1)), ratings)


def _unrated(counts: Counts) -> Matched:
    return Matched(Instances.empty(), np.empty((0, 3, len(counts))))


def _size_gaps(log_lengths: Floats, chosen: Assignment) -> Floats:
    """How far each mask's size is from the median of those chosen, as (masks, labels).

    Seen from above, the objects of one class in one image have like sizes, and their parts and
    groups do not.
    """
    gaps = np.zeros_like(log_lengths)
    for label, sizes in enumerate(log_lengths.T):
        if len(own := chosen.masks[chosen.labels == label]) >= _FEWEST_FOR_A_SIZE:
            gaps[:, label] = 2 * np.abs(sizes - np.median(sizes[own]))
    return gaps


@dataclass
class SceneMatching:
    """The matching of one scene. A counter's counts hold in each view, and given ones overall."""

    plan: Plan
    counting: Counting
    matcher: Matcher
    baseline: Baseline | None
    replies: list[Reply] = field(default_factory=list)
    unplaced: Counter[str] = field(default_factory=Counter)
    """Objects that a counter saw, and that no mask was left for."""
    near_misses: list[NearMiss] = field(default_factory=list)

    @property
    def given(self) -> Counted | None:
        counted = self.counting.images.get(self.plan.name)
        return counted if counted and counted.reply is None else None

    def match(self, values: ViewValues) -> Matched:
        assert self.plan.limits is not None
        counted = self.given or self.counting.images.get(values.view.id, Counted())
        if counted.error is not None:
            raise ImageError(counted.error)
        admit = partial(self.plan.limits.admit, view=values.view)
        values.counts, values.replies = counted.counts, self.replies
        # A counter saw all that is in the view, so then all masks must share its counts.
        values.admit = None if counted.reply else admit
        if self.given and counted.counts is not None and not self.baseline:
            return self._rate(values, counted.counts)
        if self.baseline:
            objects = self.baseline(values)
        elif counted.counts is not None:
            objects = self.matcher.hold_to(self._rate(values, counted.counts), counted.counts)
        else:
            objects, near = self.matcher.vote(values)
            self._note(near.select(admit(near)), values)
        self.unplaced.update(counted.counts)
        self.unplaced.subtract(objects.labels if counted.counts else ())
        return Matched(objects.select(admit(objects)))

    def _rate(self, values: ViewValues, counts: Counts) -> Matched:
        return self.matcher.rate(values, counts) if any(counts.values()) else _unrated(counts)

    def _note(self, near: Instances, values: ViewValues) -> None:
        """Keep each label's best near misses, in the scene's pixels and each once."""
        view, kept = values.view, list[NearMiss]()
        for index, label in enumerate(near.labels):
            box = Silhouette.of(near, index).placed(view.window, view.scale).box
            self.near_misses.append(NearMiss(label, float(near.scores[index]), box))
        for miss in sorted(self.near_misses, key=lambda miss: -miss.score):
            others = [other.box for other in kept if other.label == miss.label]
            if len(others) < _MOST_NEAR_MISSES and not any(
                all(miss.box.within(other)[2:]) for other in others
            ):
                kept.append(miss)
        self.near_misses = kept

    def finish(self, merger: SceneMerger) -> Instances:
        if self.given and self.given.error is not None:
            raise ImageError(self.given.error)
        if self.given is None or self.given.counts is None or self.baseline:
            return merger.merged().objects
        return self.matcher.hold_to(merger.merged(needs_every_view=True), self.given.counts)

    def completed(self, image: ImageResult) -> ImageResult:
        """Add the near misses, the counter's figures and the tokens that those cost."""
        counted = [c for view in self.plan.views if (c := self.counting.images.get(view.id))]
        tokens = total_tokens([*(c.reply for c in counted if c.reply), *self.replies])
        expected: Counts | None = None
        if self.given:
            expected = self.given.counts
        elif image.objects is not None and any(c.counts is not None for c in counted):
            # Views overlap, so their counts can't just be added up.
            found = Counter(image.objects.labels)
            expected = {label: max(0, n + found[label]) for label, n in self.unplaced.items()}
        absent = [label for label, count in (image.counts or {}).items() if not count]
        return replace(
            image,
            near_misses=tuple(miss for miss in self.near_misses if miss.label in absent),
            expected=expected,
            input_tokens=tokens.get("input"),
            output_tokens=tokens.get("output"),
        )


def _labelled(
    masks: Instances, chosen: Assignment, labels: Sequence[str], scores: Floats
) -> Instances:
    objects = replace(
        masks.select(chosen.masks),
        labels=tuple(labels[column] for column in chosen.labels),
        scores=scores[chosen.masks, chosen.labels].round(6),
    )
    return objects.select(np.argsort(-objects.scores, kind="stable"))
