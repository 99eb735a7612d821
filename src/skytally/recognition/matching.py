"""Section 4.3: from embedded masks and counts to labelled objects."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.instances import Instances
from skytally.core.labels import Counts
from skytally.core.results import ImageResult
from skytally.core.usage import total_tokens
from skytally.models.backends import Models
from skytally.models.protocols import Reply, Vectors
from skytally.params import Params
from skytally.recognition.assignment import Assignment, assign
from skytally.recognition.counting import Counted, Counting
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.evidence import (
    Scores,
    are_repeats,
    cosines,
    log_odds,
    log_solidity,
    objectness,
    probabilities,
    rival_vectors,
    size_gaps,
    smoothed,
)
from skytally.recognition.examples import Examples
from skytally.recognition.merging import Matched, SceneMerger
from skytally.recognition.planning import Plan
from skytally.recognition.values import Finder, ViewValues
from skytally.recognition.vocabulary import known_objects
from skytally.recognition.vote import vote

_SIZE_ROUNDS = 2
_COST_OF_A_REPEAT = 4.0


class Matcher:
    def __init__(
        self,
        candidates: Sequence[str],
        params: Params,
        models: Models,
        cache: ItemCache,
        examples: Examples | None = None,
    ) -> None:
        """`candidates` are the labels to vote for in an image that has no counts."""
        self._candidates, self._params = list(candidates), params.match
        self._objects = known_objects(params.count.vocabulary)
        self._models, self._cache, self._examples = models, cache, examples
        self.solver_seconds = 0.0

    def __call__(self, values: ViewValues) -> Instances:
        """Label a view's masks, by its counts or else by vote. The likeliest come first."""
        if values.counts is not None:
            return self.hold_to(self.rate(values, values.counts), values.counts)
        if not values.masks:
            return Instances.empty()
        labels, params = self._candidates, self._params
        odds = self._odds(values, labels, self._objects)
        chosen, scores = vote(odds, values.hulls, params.vote_threshold), probabilities(odds)
        if params.scoring == "cosine":
            # The paper's matching needs counts, and cosines can't give them.
            scores = self.similarities(values.embeddings, labels)
            chosen = self._assign(scores, np.bincount(chosen.labels).tolist())
        return _labelled(values.masks, chosen, labels, scores)

    def similarities(self, embeddings: Vectors, labels: Sequence[str]) -> Scores:
        """Of each mask by itself, as (masks, labels): probabilities or, for `cosine`, cosines."""
        if self._params.scoring == "cosine":
            return cosines(embeddings, self._embed(labels))
        return probabilities(
            log_odds(embeddings @ self._words(labels, self._objects).T, len(labels))
        )

    def rate(self, values: ViewValues, counts: Counts) -> Matched:
        """Rate each mask for each counted label, as (masks, 3, labels).

        The three are the fit that `hold_to` maximises, the score to report, and the hull's area.
        """
        if not any(counts.values()) or not values.masks:
            return Matched(Instances.empty(), np.empty((0, 3, len(counts))))
        labels, hulls = list(counts), values.hulls
        if self._params.scoring == "cosine":
            fit = scores = self.similarities(values.embeddings, labels)
        else:
            scores = probabilities(self._odds(values, labels, self._objects))
            # The counts say that the objects are there, so other objects' names would mislead.
            fit = self._odds(values, labels, ()) + self._params.solidity * log_solidity(hulls)
            fit = fit - _COST_OF_A_REPEAT * are_repeats(hulls, fit)
        ratings = np.stack(np.broadcast_arrays(fit, scores, hulls.areas[:, None]), axis=1)
        return Matched(replace(values.masks, scores=fit.max(axis=1)), ratings)

    def hold_to(self, rated: Matched, counts: Counts) -> Instances:
        """Choose among the rated masks so that the counts hold."""
        if rated.ratings is None or not rated.objects:
            return Instances.empty()
        (fit, scores, areas), numbers = rated.ratings.transpose(1, 0, 2), list(counts.values())
        chosen = self._assign(fit, numbers)
        by_sizes = self._params.like_sizes and self._params.scoring != "cosine"
        for _ in range(_SIZE_ROUNDS if by_sizes else 0):
            gaps = size_gaps(areas[:, 0], chosen, len(numbers))
            chosen = self._assign(fit - self._params.like_sizes * gaps, numbers)
        return _labelled(rated.objects, chosen, list(counts), scores)

    def _assign(self, similarity: Scores, counts: Sequence[int]) -> Assignment:
        start = time.perf_counter()
        chosen = assign(similarity, counts, self._params.solver)
        self.solver_seconds += time.perf_counter() - start
        return chosen

    def _odds(self, values: ViewValues, labels: Sequence[str], objects: Sequence[str]) -> Scores:
        """All the evidence, as log-odds."""
        params, words = self._params, self._words(labels, objects)
        hulls, embeddings = values.hulls, values.embeddings
        logits = smoothed(embeddings @ words.T, embeddings, hulls, params.look_alikes)
        terms = params.objectness * objectness(hulls)
        if examples := self._examples:
            likeness = embeddings.astype(np.float64) @ examples.vectors.T
            shared = smoothed(likeness, embeddings, hulls, params.look_alikes)
            own_odds = log_odds(examples.vectors @ words.T, len(labels))
            pull = examples.pull(likeness, shared, labels, own_odds)
            logits[:, : len(labels)] += pull.clip(min=0)
            # Not from the logits, or what was rejected would come back under the next best label.
            terms = terms + pull.clip(max=0)
            terms -= examples.size_costs(hulls.lengths * values.view.scale, labels)
        return log_odds(logits, len(labels)) + terms

    def _words(self, labels: Sequence[str], objects: Sequence[str]) -> Scores:
        """The labels' vectors, and then their rivals'."""
        params = self._params
        rivals = rival_vectors(
            labels, params.background, objects, self._embed, params.synonym_similarity
        )
        return np.vstack([self._embed(labels), rivals]).astype(np.float64)

    @cached_property
    def _embed(self) -> LabelEmbeddings:
        return LabelEmbeddings(self._params.templates, self._models.embedder, self._cache)


@dataclass
class SceneMatching:
    """The matching of one scene. A counter's counts hold in each view, and given ones overall."""

    plan: Plan
    counting: Counting
    matcher: Matcher
    baseline: Finder | None
    replies: list[Reply] = field(default_factory=list)
    unplaced: Counter[str] = field(default_factory=Counter)
    """Objects that a counter saw, and that no mask was left for."""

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
            return self.matcher.rate(values, counted.counts)
        objects = (self.baseline or self.matcher)(values)
        self.unplaced.update(counted.counts)
        self.unplaced.subtract(objects.labels if counted.counts else ())
        return Matched(objects.select(admit(objects)))

    def finish(self, merger: SceneMerger) -> Instances:
        if self.given and self.given.error is not None:
            raise ImageError(self.given.error)
        if self.given is None or self.given.counts is None or self.baseline:
            return merger.merged().objects
        return self.matcher.hold_to(merger.merged(needs_every_view=True), self.given.counts)

    def completed(self, image: ImageResult) -> ImageResult:
        """Add the counter's figures and the tokens that they cost."""
        counted = [c for view in self.plan.views if (c := self.counting.images.get(view.id))]
        tokens = total_tokens([*(c.reply for c in counted if c.reply), *self.replies])
        expected: Counts | None = None
        if self.given:
            expected = self.given.counts
        elif image.objects is not None and any(c.counts is not None for c in counted):
            # Views overlap, so their counts can't just be added up.
            found = Counter(image.objects.labels)
            expected = {label: max(0, n + found[label]) for label, n in self.unplaced.items()}
        return replace(
            image,
            expected=expected,
            input_tokens=tokens.get("input"),
            output_tokens=tokens.get("output"),
        )


def _labelled(
    masks: Instances, chosen: Assignment, labels: Sequence[str], scores: Scores
) -> Instances:
    objects = replace(
        masks.select(chosen.masks),
        labels=tuple(labels[column] for column in chosen.labels),
        scores=scores[chosen.masks, chosen.labels].round(6),
    )
    return objects.select(np.argsort(-objects.scores, kind="stable"))
