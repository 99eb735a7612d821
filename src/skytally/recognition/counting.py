"""Section 4.1: how many of what each view holds, from a language model or from the user."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.labels import Counts, by_key, label_key
from skytally.datasets.counts import GivenCounts
from skytally.imagery.scenes import Scene
from skytally.models.chat.cached import cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction
from skytally.recognition.planning import Cutout
from skytally.recognition.prompts import build_prompt, reply_schema, sampling_of
from skytally.recognition.replies import read_counts, why_unusable
from skytally.recognition.vocabulary import counts_of_classes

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


def count_view(
    cutout: Cutout,
    instruction: Instruction,
    params: CountParams,
    model: ChatModel,
    cache: ItemCache,
) -> Counted:
    instruction, view = instruction.at_resolution(cutout.resolution), cutout.view
    if view.least:
        shortest = view.least // view.scale
        instruction = instruction.also(f"Count only objects over {shortest} pixels long.")
    prompt, schema = build_prompt(instruction, params), reply_schema(instruction, params)
    request = ChatRequest(prompt, cutout.picture, schema, sampling_of(params))
    reply = cached_reply(model, request, cache)
    try:
        return Counted(read_counts(reply, instruction.categories, params.max_count), reply=reply)
    except ValueError as error:
        cause = why_unusable(reply, error, params.seed)
        return Counted(error=f"the counter's {cause}", reply=reply)


def given_counts(
    scenes: Sequence[Scene], instruction: Instruction, given: GivenCounts
) -> dict[str, Counted]:
    """The sum of each scene's sheets, cut down to the classes asked for if there are any."""
    results, mentioned = {}, set[str]()
    others: Counts = {}
    for scene in scenes:
        counts: Counts = {}
        try:
            for sheet in scene.sheets:
                counts |= {k: counts.get(k, 0) + n for k, n in given.of(sheet.name).items()}
        except ImageError as error:
            results[scene.source.name] = Counted(error=str(error))
            continue
        if instruction.categories:
            respelled = Counter[str]()
            for label, count in counts.items():
                respelled[instruction.respelled(label)] += count
            named, unasked = counts_of_classes(respelled, instruction.categories)
            mentioned.update(named)
            others |= unasked
            counts = {category: named.get(category, 0) for category in instruction.categories}
        results[scene.source.name] = Counted(counts)

    if others and (absent := [label for label in instruction.categories if label not in mentioned]):
        logger.warning(
            "%s: never names %s, so that is taken as 0, but counts %s; "
            "if one of those is meant, ask for it by that name",
            given.place,
            ", ".join(map(repr, absent)),
            ", ".join(map(repr, others)),
        )
    return results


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
