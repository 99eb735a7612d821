"""Section 4.1: how many of what each view holds, from a language model or from the user."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import shapely

from skytally.cache import ItemCache
from skytally.core.errors import ImageError, InputError
from skytally.core.labels import Counts, by_key, label_key
from skytally.datasets.counts import GivenCounts
from skytally.imagery.views import View
from skytally.models.chat.cached import cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply, unshrunk_size
from skytally.params import Params
from skytally.params.recognition import CountParams
from skytally.params.section import Section
from skytally.recognition.instruction import Instruction
from skytally.recognition.planning import Cutout, Plan
from skytally.recognition.prompts import build_prompt, reply_schema, sampling_of
from skytally.recognition.replies import read_counts, why_unusable
from skytally.recognition.vocabulary import counts_of_classes

_NO_OVERLAP = 1.002
"""Sheets on unlike grids overlap by slivers."""

_OF_A_LANGUAGE_MODEL = (
    *("model", "prompt", "prompt_format", "temperature", "top_p", "max_tokens", "seed"),
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    """Counts, or why there are none. Those with no `reply` were given by the user."""

    counts: Counts | None = None
    error: str | None = None
    reply: Reply | None = None


@dataclass(frozen=True)
class Counting:
    """A run's counts. With `vote` there are none yet, only the labels to vote for."""

    candidates: tuple[str, ...]
    images: dict[str, Counted]
    """A counter's are under the id of each view, and given ones under the name of each scene."""

    @property
    def labels(self) -> tuple[str, ...]:
        """All that are to be found: those to vote for, or those that have a count over zero."""
        counts = (counted.counts or {} for counted in self.images.values())
        return self.candidates or tuple(sorted({k for n in counts for k in n if n[k]}))

    def has_objects(self, view: View) -> bool:
        """Whether the view may hold any, and so needs masks."""
        counted = self.images.get(view.id) or self.images.get(view.scene)
        return any((counted.counts or {}).values()) if counted else bool(self.candidates)


def count_view(
    cutout: Cutout,
    instruction: Instruction,
    params: CountParams,
    model: ChatModel,
    cache: ItemCache,
) -> Counted:
    picture, view = cutout.picture, cutout.view
    if params.is_language_model and (cutout.resolution or view.least):
        # The prompt speaks of pixels, so they must be those that the model sees.
        picture = picture.resized(unshrunk_size(picture.size_wh))
        shrinking = max(cutout.picture.size_wh) / max(picture.size_wh)
        instruction = instruction.at_resolution(cutout.resolution and cutout.resolution * shrinking)
        if view.least:
            shortest = int(view.least // view.scale / shrinking)
            instruction = instruction.also(f"Count only objects over {shortest} pixels long.")
    prompt, schema = build_prompt(instruction, params), reply_schema(instruction, params)
    request = ChatRequest(prompt, picture, schema, sampling_of(params))
    reply = cached_reply(model, request, cache)
    try:
        return Counted(read_counts(reply, instruction.categories, params.max_count), reply=reply)
    except ValueError as error:
        cause = why_unusable(reply, error, params.seed)
        return Counted(error=f"the counter's {cause}", reply=reply)


def warn_of_idle_settings(params: Params, counts_are_given: bool) -> None:
    """Name the settings that were changed, but that the chosen counter never reads."""
    count, baseline, idle = params.count, params.baseline, list[str]()
    asks_for_objects = baseline.method in ("vlm-boxes", "lae-label")
    counts = baseline.uses_counts and not counts_are_given
    if not (count.is_language_model and (counts or asks_for_objects)):
        idle += [f"count.{key}" for key in _OF_A_LANGUAGE_MODEL if _is_changed(count, key)]
        idle += ["instruction.benchmark_rules"] * _is_changed(params.instruction, "benchmark_rules")
    elif count.prompt and _is_changed(count, "prompt_format"):
        idle.append("count.prompt_format")
    if not (counts and count.counter == "vote") and _is_changed(params.match, "vote_threshold"):
        idle.append("match.vote_threshold")
    if idle:
        counter = f"count.counter={count.counter}" if counts else "given counts"
        chosen = f"baseline.method={baseline.method}" if baseline.method else counter
        logger.warning("%s: changes nothing with %s", ", ".join(idle), chosen)


def _is_changed(section: Section, key: str) -> bool:
    return bool(getattr(section, key) != type(section).model_fields[key].default)


def given_counts(
    plans: Sequence[Plan], instruction: Instruction, given: GivenCounts
) -> dict[str, Counted]:
    """Each scene's counts, cut down to the classes asked for if there are any."""
    results, mentioned = {}, set[str]()
    others: Counts = {}
    for plan in plans:
        try:
            counts = _sum_of_sheets(plan, given)
        except ImageError as error:
            results[plan.name] = Counted(error=str(error))
            continue
        if instruction.categories:
            respelled = Counter[str]()
            for label, count in counts.items():
                respelled[instruction.respelled(label)] += count
            named, unasked = counts_of_classes(respelled, instruction.categories)
            mentioned.update(named)
            others |= unasked
            counts = {category: named.get(category, 0) for category in instruction.categories}
        results[plan.name] = Counted(counts)

    if others and (absent := [label for label in instruction.categories if label not in mentioned]):
        logger.warning(
            "%s: never names %s, so that is taken as 0, but counts %s; "
            "if one of those is meant, ask for it by that name",
            given.place,
            ", ".join(map(repr, absent)),
            ", ".join(map(repr, others)),
        )
    return results


def _sum_of_sheets(plan: Plan, given: GivenCounts) -> Counts:
    """Add up the counts of the sheets that the area of interest reaches."""
    if len(plan.scene.sheets) == 1 or plan.limits is None:
        return given.of(plan.scene.sheets[0].name)
    area = plan.limits.area
    outlines = {
        name: outline
        for name, outline in plan.scene.outlines.items()
        if area is None or outline.intersection(area).area
    }
    ground = shapely.union_all(list(outlines.values())).area
    if sum(outline.area for outline in outlines.values()) > _NO_OVERLAP * ground:
        raise InputError(
            f"{given.place}: counts {plan.name} one by one, but they overlap, so an object may be "
            "counted twice; add --sheets separate, or give one image of the whole scene"
        )
    total = Counter[str]()
    for name in outlines:
        try:
            total.update(given.of(name))
        except ImageError as error:
            raise ImageError(f"for its scene's sheet {name}, {error}") from error
    return dict(total)


def with_one_spelling(results: Mapping[str, Counted]) -> dict[str, Counted]:
    """Spell each label in all views as the first view did."""
    spellings = by_key(label for result in results.values() for label in result.counts or ())

    def respelled(result: Counted) -> Counted:
        if not result.counts:
            return result
        counts = Counter[str]()
        for label, count in result.counts.items():
            counts[spellings[label_key(label)]] += count
        return replace(result, counts=dict(counts))

    return {name: respelled(result) for name, result in results.items()}
