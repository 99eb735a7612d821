"""The search of one view with one pass of the encoders: prompt, ask, learn, and prompt again."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytally.cache import ItemCache, Kind, digest
from skytally.cache.arrays import from_npz, masks_as_arrays, masks_from_arrays, to_npz
from skytally.cache.finite import check_finite
from skytally.cache.upkeep import FEATURES, make_room_for_features
from skytally.core.instances import Instances
from skytally.core.progress import OnProgress
from skytally.models.backends import Models
from skytally.models.fingerprints import fingerprint
from skytally.models.protocols import Encoding, Outliner, Outlines, Vectors
from skytally.params import Params
from skytally.recognition.answers import Answers
from skytally.recognition.assignment import Assignment
from skytally.recognition.candidates import CANDIDATES, Candidates
from skytally.recognition.embedding import embed_each
from skytally.recognition.evidence import Norms, confident, first_odds, learned_odds, shadowiness
from skytally.recognition.finder import Finder
from skytally.recognition.footprints import Floats, Footprints
from skytally.recognition.heat import Head, Samples
from skytally.recognition.planning import Cutout
from skytally.recognition.prompting import Prompter, distinct_cells
from skytally.recognition.proposals import on_data
from skytally.recognition.scale import Scale
from skytally.recognition.words import Words, unit

_DUPLICATE = 0.8
_QUESTIONS_AT_ONCE, _THOROUGH = 4, 10
_LEGIBLE, _PROMINENT = 32, 64
"""A mask's length in the picture's pixels."""
_POSSIBLE = -2.0
"""From these log-odds, a mask's cells are not taught as ground."""
_CONFIDENT, _NEW = -0.5, 0.5
_GROUND_STRIDE = 7
_RISE = 0.15
_USUAL_CELLS = 64 * 64
_GIVEN_STABILITY, _GIVEN_IOUS = 0.9, (0.7, 1.0)
"""Given masks have no stability, and their scores may be of any kind."""


class Tools(NamedTuple):
    params: Params
    models: Models
    cache: ItemCache

    def key(self, *inputs: object) -> str:
        """For a value that this module's code makes of these inputs, with both models."""
        models = self.models.segmenter.fingerprint, self.models.embedder.fingerprint
        settings = self.params.embed.model_dump(), self.params.learn.questions
        return fingerprint(__name__, *models, *settings, *inputs)


def _encode_outlines(outlines: Outlines) -> bytes:
    return to_npz(masks_as_arrays(outlines.masks) | {"stabilities": outlines.stabilities})


def _decode_outlines(data: bytes) -> Outlines:
    arrays = from_npz(data)
    return Outlines(masks_from_arrays(arrays), arrays["stabilities"], np.empty(0))


_ENCODINGS = Kind[Encoding](FEATURES, ".npz", to_npz, from_npz)
_OUTLINES = Kind("outlines", ".npz", _encode_outlines, _decode_outlines)


class Search:
    """One view's masks as they grow in number, and what has been asked about them."""

    def __init__(self, cutout: Cutout, scale: Scale, tools: Tools, given: Instances | None) -> None:
        """`given` masks take the place of all prompts."""
        self.cutout, self._tools, self._given = cutout, tools, given
        self._shape, size_wh = scale.shape(cutout), cutout.picture.size_wh
        self.zoom = scale.scene_zoom(cutout) * cutout.view.scale
        self._key = digest(cutout.picture.digest, self._shape, tools.models.segmenter.fingerprint)
        self._prompter = Prompter(lambda: self._outliner, size_wh, self._shape)
        self._outlines, self._asked = Outlines.joined([]), set[str]()
        self.candidates: Candidates

    def prompt(self, head: Head) -> None:
        """Add masks where the head sees a class and, the first time, wherever things stand out."""
        heat = head.heat(self.features)
        if self._given is not None:
            masks = replace(self._given, scores=self._given.scores.clip(*_GIVEN_IOUS))
            self._outlines = Outlines(masks, np.full(len(masks), _GIVEN_STABILITY), np.empty(0))
        else:
            earlier = self._outlines if self._outlines.masks else self._blind()
            hot = self._prompter.where_hot(heat.max(axis=1) * self._on_data)
            self._outlines = self._distinct(Outlines.joined([earlier, hot]))
        self.candidates = self.measured(self._outlines, heat)

    def extend(self, swept: Candidates, head: Head, more: Outlines) -> Candidates:
        """Add masks to those of a sweep, and raise their heat wherever this head sees more."""
        self._asked = {
            mask["counts"] for mask in swept.masks.select(swept.asked.nonzero()[0]).masks
        }
        outlines = Outlines.joined([Outlines(swept.masks, swept.stabilities, np.empty(0)), more])
        view = self.measured(outlines, head.heat(self.features))
        view.asked[len(swept.masks) :] = False
        for heat, earlier in ((view.heat, swept.heat), (view.heat_around, swept.heat_around)):
            heat[: len(earlier)] = np.maximum(heat[: len(earlier)], earlier)
        return view

    def where_hotter(self, head: Head, earlier: Head) -> Outlines:
        """Prompt the cells in which this head sees what the earlier one did not."""
        if self._given is not None:
            return Outlines.joined([])
        heat = head.heat(self.features)
        risen = heat * (heat - earlier.heat(self.features) > _RISE)
        return self._distinct(self._prompter.where_hot(risen.max(axis=1) * self._on_data))

    def outline(self, points_xy: Floats) -> Outlines:
        size_wh = self.cutout.picture.size_wh
        return self._tools.models.segmenter.outline(self._encoding, size_wh, points_xy)

    def ask(self, answers: Answers, words: Words, most: int) -> Answers:
        """Add the image-text model's answers on at most so many of the most doubtful masks."""
        view, (params, models, cache) = self.candidates, self._tools
        soundness, lengths = view.quality * 0.7**view.footprints.edges, view.footprints.lengths
        worth = soundness * (lengths / _LEGIBLE).clip(max=1) * (0.6 + view.heat.max(axis=1))
        prominence = soundness * np.sqrt(lengths / _PROMINENT).clip(max=1.5)
        # Examples may tell apart what the features can't, and a few masks cost little.
        if len(words.examples.shown) or len(lengths) <= most:
            prominence = prominence * _THOROUGH
        for room in range(most, 0, -_QUESTIONS_AT_ONCE):
            doubtful = answers.questions(view.looks, worth * ~view.asked, prominence)
            if not (batch := list(islice(doubtful, min(room, _QUESTIONS_AT_ONCE)))):
                break
            masks = view.masks.select(batch)
            vectors = embed_each(self.cutout.picture, masks, params.embed, models.embedder, cache)
            answers = answers.plus(view.looks[batch], words.odds(vectors, lengths[batch]))
            view.asked[batch] = True
            self._asked.update(mask["counts"] for mask in masks.masks)
        return answers

    def lessons(self, answers: Answers, norms: Norms | None) -> tuple[Samples, Assignment]:
        """The cells to learn from, and the objects that they are of. No `norms` means no heat."""
        view = self.candidates
        words = answers.expected(view.looks)
        if norms is None:
            chosen = confident(view, first_odds(view, words), 0)
        else:
            learned = learned_odds(view, words, norms, self.cutout.view.scale > 1)
            # What the words are sure of, and the head has never seen, is new and is to be learned.
            is_new = (view.heat < 0.3) & (first_odds(view, words) > _NEW)
            learned = np.where(is_new, np.maximum(learned, 0), learned)
            # The words must not be against it, or the head would drift to whatever lies nearby.
            chosen = confident(view, np.where(words > _POSSIBLE, learned, -np.inf), _CONFIDENT)
        objects = np.zeros(words.shape, bool)
        objects[chosen.masks, chosen.labels] = True
        possible = words - 6 * shadowiness(view, words) > _POSSIBLE
        ground = np.union1d(np.arange(0, len(self.features), _GROUND_STRIDE), self._distinct_cells)
        ground = ground[self._on_data[ground]]
        return Samples.of_view(
            self.features, view.footprints.cover, objects, possible, ground
        ), chosen

    @cached_property
    def features(self) -> Vectors:
        return self._tools.models.segmenter.features(self._encoding)

    @cached_property
    def _encoding(self) -> Encoding:
        def encode() -> Encoding:
            make_room_for_features(self._tools.cache)
            encoding = self._tools.models.segmenter.encode(self.cutout.picture.pixels, self._shape)
            for array in encoding.values():
                check_finite(array, "mask proposer")
            return encoding

        return self._tools.cache.fetch(_ENCODINGS, self._key, encode)

    @cached_property
    def _outliner(self) -> Outliner:
        return self._tools.models.segmenter.outliner(self._encoding, self.cutout.picture.size_wh)

    @cached_property
    def _distinct_cells(self) -> NDArray[np.intp]:
        cells = distinct_cells(self.features, self._shape)
        return cells[self._on_data[cells]]

    @cached_property
    def _on_data(self) -> NDArray[np.bool_]:
        if (valid := self.cutout.picture.valid) is None:
            return np.ones(len(self.features), bool)
        shares = Image.fromarray(valid).convert("L").resize(self._shape[::-1], Image.Resampling.BOX)
        return np.asarray(shares).ravel() > 127

    def _blind(self) -> Outlines:
        """These masks depend on no class, so a second instruction finds them in the cache."""
        # A prompter of its own, or later prompts would depend on whether these were cached.
        prompter = Prompter(lambda: self._outliner, self.cutout.picture.size_wh, self._shape)
        key = fingerprint(__name__, self._key, self._distinct_cells.tolist())
        return self._tools.cache.fetch(_OUTLINES, key, lambda: prompter.at(self._distinct_cells))

    def _distinct(self, outlines: Outlines) -> Outlines:
        """Suppress duplicates and masks of nodata. One that was asked about always stays."""
        masks, on_imagery = on_data(outlines.masks, self.cutout.picture)
        stabilities, kept = outlines.stabilities[on_imagery], np.zeros(len(masks), bool)
        footprints = Footprints(masks, self.cutout.picture.size_wh, self._shape)
        priority = masks.scores * stabilities + self._were_asked(masks)
        for mask in np.argsort(-priority, kind="stable").tolist():
            others, ious, _ = footprints.overlaps(mask)
            kept[mask] = not kept[others[ious > _DUPLICATE]].any()
        return Outlines(masks.select(np.flatnonzero(kept)), stabilities[kept], np.empty(0))

    def measured(self, outlines: Outlines, heat: Floats) -> Candidates:
        masks, picture = outlines.masks, self.cutout.picture
        footprints = Footprints(masks, picture.size_wh, self._shape)
        log_lengths = np.log(footprints.lengths * self.zoom)
        brightness, around = footprints.brightness(self._grey)
        return Candidates(
            masks=masks,
            size_wh=picture.size_wh,
            shape=self._shape,
            stabilities=outlines.stabilities,
            looks=np.column_stack([unit(footprints.inside(self.features)), log_lengths]).astype(
                np.float16
            ),
            log_lengths=log_lengths,
            brightness=brightness,
            log_contrasts=np.log(brightness / np.where(around > 0, around, brightness)),
            heat=footprints.inside(heat),
            heat_around=footprints.around(heat),
            asked=self._were_asked(masks),
        )

    @cached_property
    def _grey(self) -> NDArray[np.float32]:
        """Less the haze, which lifts the darkest shadow, and with a floor against noise."""
        picture = self.cutout.picture
        grey = picture.pixels.mean(axis=2, dtype=np.float32)
        haze = np.percentile(grey if picture.valid is None else grey[picture.valid], 0.5)
        clear: NDArray[np.float32] = (grey - np.float32(haze)).clip(min=0) + 8
        return clear

    def _were_asked(self, masks: Instances) -> NDArray[np.bool_]:
        return np.array([mask["counts"] in self._asked for mask in masks.masks], bool)


def sweep(
    cutout: Cutout, finder: Finder, tools: Tools, given: Instances | None, on_progress: OnProgress
) -> Candidates:
    """A view's result depends on the finder and on no other view."""

    def search() -> Candidates:
        view, most = Search(cutout, finder.scale, tools, given), tools.params.learn.questions
        view.prompt(finder.head)
        on_progress(0.5)
        first, second = most * 3 // 4, most // 4
        # Questions take most of the time, and in a view like the scouted ones they change little.
        # Examples speak only through the answers, so with them all questions are asked.
        if not len(finder.words.examples.shown) and (
            cutout.picture.digest in finder.scouted
            or finder.exemplars.are_in(view.candidates, len(finder.labels))
        ):
            first, second = math.ceil(most / 8 * min(1, 2 * len(view.features) / _USUAL_CELLS)), 0
        answers = view.ask(finder.answers, finder.words, first)
        samples, _ = view.lessons(answers, finder.norms)
        view.prompt(Head.fit(Samples.joined([finder.samples, samples])))
        view.ask(answers, finder.words, second)
        return view.candidates

    def search_again() -> Candidates:
        """No question is asked, so this takes a fraction of the time."""
        swept = sweep(cutout, finder.untaught, tools, given, on_progress)
        view, head = Search(cutout, finder.scale, tools, given), finder.taught.head
        return view.extend(swept, head, view.where_hotter(head, finder.head))

    key = tools.key(inputs_of([cutout], [given]), finder.digest)
    return tools.cache.fetch(CANDIDATES, key, search_again if finder.taught else search)


def inputs_of(cutouts: Sequence[Cutout], given: Sequence[Instances | None]) -> list[object]:
    """All that a search reads of these views, for a key."""
    return [
        (
            (c.picture.digest, c.picture.valid_digest, c.resolution, c.side, c.view.scale),
            None if masks is None else (list(masks.masks), masks.scores.tolist()),
        )
        for c, masks in zip(cutouts, given, strict=True)
    ]
