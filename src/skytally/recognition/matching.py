"""Section 4.3: from embedded masks and counts to labelled objects."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from skytally.cache import ItemCache
from skytally.core.instances import Instances
from skytally.imagery.hulls import Hulls
from skytally.models.backends import Models
from skytally.models.protocols import Vectors
from skytally.params import Params
from skytally.recognition.assignment import Assignment, assign
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.examples import Examples
from skytally.recognition.finding import Scene
from skytally.recognition.look_alikes import smoothed
from skytally.recognition.scoring import Scores, cosines, log_odds, probabilities, rival_vectors
from skytally.recognition.shapes import are_repeats, log_solidity, objectness, size_gaps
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

    def __call__(self, scene: Scene) -> Instances:
        nothing_counted = scene.counts is not None and not any(scene.counts.values())
        if nothing_counted or not scene.masks:
            return Instances.empty()
        return self._match(scene)

    def similarities(self, crops: Vectors, labels: Sequence[str]) -> Scores:
        """Of each crop by itself, as (crops, labels): probabilities or, for `cosine`, cosines."""
        if self._params.scoring == "cosine":
            return cosines(crops, self._embed(labels))
        return probabilities(log_odds(crops @ self._words(labels, self._objects).T, len(labels)))

    def scores(self, scene: Scene, labels: Sequence[str]) -> Scores:
        """What is reported, as (masks, labels)."""
        if self._params.scoring == "cosine":
            return self.similarities(scene.crops, labels)
        return probabilities(self._odds(scene, labels, self._objects))

    def fit(self, scene: Scene, labels: Sequence[str]) -> Scores:
        """What `choose` maximises, as (masks, labels)."""
        if self._params.scoring == "cosine":
            return self.similarities(scene.crops, labels)
        # The counts say that the objects are there, so other objects' names would only mislead.
        fit = self._odds(scene, labels, ()) + self._params.solidity * log_solidity(scene.hulls)
        return fit - _COST_OF_A_REPEAT * are_repeats(scene.hulls, fit)

    def choose(self, fit: Scores, hulls: Hulls, counts: Sequence[int]) -> Assignment:
        chosen = self._assign(fit, counts)
        by_sizes = self._params.like_sizes and self._params.scoring != "cosine"
        for _ in range(_SIZE_ROUNDS if by_sizes else 0):
            gaps = size_gaps(hulls.areas, chosen, len(counts))
            chosen = self._assign(fit - self._params.like_sizes * gaps, counts)
        return chosen

    def _match(self, scene: Scene) -> Instances:
        """The objects, likeliest first."""
        params, masks, counts = self._params, scene.masks, scene.counts
        labels = self._candidates if counts is None else list(counts)
        by_cosine = params.scoring == "cosine"
        if counts is not None:
            scores = self.scores(scene, labels)
            chosen = self.choose(self.fit(scene, labels), scene.hulls, list(counts.values()))
        else:
            odds = self._odds(scene, labels, self._objects)
            chosen = vote(odds, scene.hulls, params.vote_threshold)
            scores = self.similarities(scene.crops, labels) if by_cosine else probabilities(odds)
            if by_cosine:
                # The paper's matching needs counts, and cosines can't give them.
                chosen = self._assign(scores, np.bincount(chosen.labels).tolist())

        objects = replace(
            masks.select(chosen.masks),
            labels=tuple(labels[column] for column in chosen.labels),
            scores=scores[chosen.masks, chosen.labels].round(6),
        )
        return objects.select(np.argsort(-objects.scores, kind="stable"))

    def _assign(self, similarity: Scores, counts: Sequence[int]) -> Assignment:
        start = time.perf_counter()
        chosen = assign(similarity, counts, self._params.solver)
        self.solver_seconds += time.perf_counter() - start
        return chosen

    def _odds(self, scene: Scene, labels: Sequence[str], objects: Sequence[str]) -> Scores:
        """All the evidence, as log-odds."""
        params, words = self._params, self._words(labels, objects)
        hulls, crops = scene.hulls, scene.crops
        logits = smoothed(crops @ words.T, crops, hulls, params.look_alikes)
        terms = params.objectness * objectness(hulls)
        if examples := self._examples:
            likeness = crops.astype(np.float64) @ examples.vectors.T
            shared = smoothed(likeness, crops, hulls, params.look_alikes)
            own_odds = log_odds(examples.vectors @ words.T, len(labels))
            pull = examples.pull(likeness, shared, labels, own_odds)
            logits[:, : len(labels)] += pull.clip(min=0)
            # Not from the logits, or what was rejected would come back under the next best label.
            terms = terms + pull.clip(max=0)
            terms -= examples.size_costs(hulls.lengths * scene.scale, labels)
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
