"""Scouting: search a few unlike views, choose the scale, and learn what the objects look like."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from skytally.cache import digest
from skytally.core.errors import ImageError, InputError
from skytally.core.instances import Instances
from skytally.core.progress import OnProgress
from skytally.imagery.views import View
from skytally.models.fingerprints import fingerprint
from skytally.params.section import is_plugin
from skytally.recognition.answers import Answers
from skytally.recognition.assignment import Assignment
from skytally.recognition.candidates import Candidates
from skytally.recognition.embedding import LabelEmbeddings
from skytally.recognition.evidence import Norms, exemplars_of, learned_odds
from skytally.recognition.examples import Examples
from skytally.recognition.exemplars import Exemplars
from skytally.recognition.finder import FINDERS, Finder
from skytally.recognition.footprints import Floats
from skytally.recognition.heat import Head, Samples
from skytally.recognition.planning import Cutout, Plan
from skytally.recognition.prompting import farthest_points
from skytally.recognition.scale import Scale, better_factor
from skytally.recognition.sweeping import Search, Tools, inputs_of
from skytally.recognition.taught import Taught
from skytally.recognition.vocabulary import vocabulary_digest
from skytally.recognition.words import Words

_READ_FOR_EACH_SCOUTED = 4
_THUMBNAIL = 64
_FEWEST_FOR_A_SIZE = 3
_CELLS_A_VIEW = 5000
"""A little over the usual number. Where a high zoom makes more, fewer views are scouted."""


def choose_scouts(
    views: Sequence[tuple[Plan, View]], count: int, given: Callable[[Cutout], Instances | None]
) -> list[tuple[Cutout, Instances | None]]:
    """Unlike views, by colour and texture, with any masks that are given for them.

    The order of the input does not matter.
    """
    ordered = sorted(views, key=lambda pair: (pair[1].scale, digest(pair[1].id)))
    cutouts: dict[str, tuple[Cutout, Instances | None]] = {}
    for plan, view in ordered:
        if len(cutouts) == _READ_FOR_EACH_SCOUTED * count or (cutouts and view.scale > 1):
            break
        with suppress(ImageError):  # the sweep will report it
            if (cutout := plan.read(view)) and not cutout.picture.is_blank:
                cutouts.setdefault(cutout.picture.digest, (cutout, given(cutout)))
    read = [cutouts[key] for key in sorted(cutouts)]
    if len(read) <= count:
        return read
    looks = np.array([_look(cutout) for cutout, _ in read])
    return [read[i] for i in farthest_points(looks / (looks.std(axis=0) + 1e-6), count)]


def views_for_a_trial(plans: Sequence[Plan], count: int) -> set[View]:
    views = [(plan, view) for plan in plans for view in plan.views_to_search]
    # A cutout's own view may be trimmed, but it keeps its id.
    ids = {cutout.view.id for cutout, _ in choose_scouts(views, count, lambda _: None)}
    return {view for _, view in views if view.id in ids}


def _look(cutout: Cutout) -> Floats:
    small = Image.fromarray(cutout.picture.pixels).resize((_THUMBNAIL, _THUMBNAIL))
    pixels = np.asarray(small, float)
    steps = abs(np.diff(pixels.mean(axis=2)))
    return np.array([*pixels.mean(axis=(0, 1)), pixels.std(), steps.mean(), steps.max()])


def check_finder(finder: Finder, labels: Sequence[str], tools: Tools) -> None:
    finder.columns(labels)
    if finder.models != models_of(tools):
        raise InputError(
            "the finder was learned with other models; use the settings in the objects.json "
            "beside it, or leave --finder out (in a flow, run once with `relearn`)"
        )


def models_of(tools: Tools) -> str:
    embed = tools.params.embed
    name = tools.models.embedder.fingerprint if is_plugin(embed.backend) else embed.model
    return digest(tools.models.segmenter.feature_space, name, embed.checkpoint)


@dataclass(frozen=True)
class Lesson:
    """All that a finder is learned from. It can be sent to another machine."""

    labels: tuple[str, ...]
    examples: Examples | None
    cutouts: Sequence[Cutout]
    given: Sequence[Instances | None]

    def learn(self, tools: Tools, on_progress: OnProgress = lambda _: None) -> Finder:
        params = tools.params
        examples = self.examples and [x.tolist() for x in vars(self.examples).values()]
        asked = self.labels, examples, params.scene.object_size
        wording = params.match.templates, params.match.background, params.count.vocabulary
        inputs = tools.key(inputs_of(self.cutouts, self.given)), *asked, *wording
        key = fingerprint(__name__, *inputs, vocabulary_digest())
        if (finder := tools.cache.look_up(FINDERS, key)) is None:
            tools.cache.prepare(FINDERS, key)
            finder = self._learn(tools, on_progress, failures := list[ImageError]())
            if not failures:  # a view that failed may not fail again
                tools.cache.store(FINDERS, key, finder)
        return finder

    def _learn(self, tools: Tools, on_progress: OnProgress, failures: list[ImageError]) -> Finder:
        params, metres = tools.params, tools.params.scene.object_size
        embed = LabelEmbeddings(params.match.templates, tools.models.embedder, tools.cache)
        words = Words.of(self.labels, params, embed, self.examples)

        def scout(scale: Scale, share: float) -> _Scouts:
            cells = np.cumsum([np.prod(scale.shape(cutout)) for cutout in self.cutouts])
            count = max(1, int((cells <= _CELLS_A_VIEW * params.learn.views).sum()))
            pairs = zip(self.cutouts[:count], self.given, strict=False)
            searches = [Search(cutout, scale, tools, given) for cutout, given in pairs]
            scouts = _Scouts(searches, scale, words, failures)
            # A job of one view can afford twice the questions.
            questions = params.learn.questions * 5 // (8 if count > 1 else 4)
            scouts.go_round(questions, lambda done: on_progress(share + 0.4 * done))
            return scouts

        scouts = scout(Scale.for_objects(metres) if metres else Scale().times(1, self.cutouts), 0)
        if not metres and (factor := scouts.better_factor()) != 1:
            scale = scouts.scale.times(factor, self.cutouts)
            if scale.shape(self.cutouts[0]) != scouts.scale.shape(self.cutouts[0]):
                first, scouts = scouts, scout(scale, 0.4)
                if not scouts.norms.counts.any():  # no better, and it would cost more
                    scouts = first
        scouts.go_round(params.learn.questions // 4, lambda done: on_progress(0.8 + done / 5))
        pictures = tuple(search.cutout.picture.digest for search in scouts.searches)
        learned = scouts.answers, scouts.samples, scouts.head, scouts.norms, scouts.exemplars()
        blank = Taught.none(scouts.samples.features.shape[1], len(self.labels))
        return Finder(self.labels, models_of(tools), words, scouts.scale, *learned, pictures, blank)


class _Scouts:
    """The scouted views at one scale, and what has been learned from them so far."""

    answers: Answers
    samples: Samples
    head: Head
    norms: Norms

    def __init__(
        self, searches: list[Search], scale: Scale, words: Words, failures: list[ImageError]
    ) -> None:
        self.searches, self.scale, self._words = searches, scale, words
        self._failures = failures
        self._objects: list[tuple[Candidates, Assignment]] = []

    def go_round(self, questions: int, on_progress: Callable[[float], None]) -> None:
        """Prompt and ask in each view, and then learn from all. A view that fails is left out."""
        labels, is_first, searches = len(self._words.names), not self._objects, self.searches
        for done, search in enumerate(searches):
            try:
                if not hasattr(self, "answers"):
                    self.answers = Answers.none(channels := search.features.shape[1], labels)
                    self.head = Head.blind(channels, labels)
                search.prompt(self.head)
                self.answers = search.ask(self.answers, self._words, questions)
            except ImageError as error:
                self._failures.append(error)
                self.searches = [other for other in self.searches if other is not search]
                if not self.searches:
                    raise
            on_progress((done + 1) / len(searches))
        norms = None if is_first else self.norms
        lessons = [search.lessons(self.answers, norms) for search in self.searches]
        self._objects = [
            (search.candidates, chosen)
            for search, (_, chosen) in zip(self.searches, lessons, strict=True)
        ]
        self.samples = Samples.joined([samples for samples, _ in lessons])
        self.head, self.norms = Head.fit(self.samples), Norms.of(self._objects, labels)

    def exemplars(self) -> Exemplars:
        found = []
        for search in self.searches:
            view, is_coarse = search.candidates, search.cutout.view.scale > 1
            odds = learned_odds(view, self.answers.expected(view.looks), self.norms, is_coarse)
            found.append(exemplars_of(view, odds))
        return Exemplars.joined(found)

    def better_factor(self) -> float:
        """By the objects' size. With none, look closer: they may have been too small to see."""
        if not self.norms.counts.any():
            return 2
        labels = np.concatenate([chosen.labels for _, chosen in self._objects])
        areas, log_lengths = np.hstack(
            [
                np.array([view.footprints.input_areas, view.log_lengths])[:, chosen.masks]
                for view, chosen in self._objects
            ]
        )
        # A few stray masks of an absent class must not set the scale for all.
        enough = max(_FEWEST_FOR_A_SIZE, self.norms.counts.sum() / 3)
        if not len(sized := np.flatnonzero(self.norms.counts >= enough)):
            return 1
        return better_factor(
            [np.sqrt(areas[labels == label]) for label in sized],
            [np.exp(log_lengths[labels == label]) for label in sized],
            self.norms.cells / len(self.searches),
        )
