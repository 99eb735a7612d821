"""Section 4.1: how many of what each image holds, from a language model or from the user."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skytally.cache import ItemCache
from skytally.core.errors import ImageError
from skytally.core.labels import Counts, by_key, label_key
from skytally.datasets.counts import GivenCounts
from skytally.imagery.sources import Source
from skytally.imagery.tiling import Tile
from skytally.models.chat.cached import ask_each, cached_reply
from skytally.models.protocols import ChatModel, ChatRequest, Reply
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import build_prompt, reply_schema, sampling_of
from skytally.recognition.replies import read_counts, why_unusable
from skytally.recognition.vocabulary import counts_of_classes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    """One image's counts, or why there are none."""

    counts: Counts | None = None
    error: str | None = None
    reply: Reply | None = None


@dataclass(frozen=True)
class Counting:
    """A batch's counts. With `vote` there are none yet, only the labels to vote for."""

    candidates: tuple[str, ...]
    images: dict[str, Counted]


def ask_model(
    sources: Sequence[Source],
    instruction: Instruction,
    params: CountParams,
    model: ChatModel,
    cache: ItemCache,
) -> Iterator[tuple[Counted, float]]:
    """Counts and their seconds, in order, with at most the model's limit of requests under way."""

    def ask(source: Source) -> tuple[Counted, float]:
        start = time.perf_counter()
        counted = ask_about(source, instruction, params, model, cache)
        return counted, time.perf_counter() - start

    return ask_each(model, ask, sources)


def ask_about(
    source: Source,
    instruction: Instruction,
    params: CountParams,
    model: ChatModel,
    cache: ItemCache,
) -> Counted:
    try:
        instruction = instruction.at_resolution(source.raster.resolution)
        prompt, schema = build_prompt(instruction, params), reply_schema(instruction, params)
        request = ChatRequest(prompt, source.read(), schema, sampling_of(params))
        reply = cached_reply(model, request, cache)
    except ImageError as error:
        return Counted(error=str(error))
    try:
        return Counted(read_counts(reply, instruction.categories, params.max_count), reply=reply)
    except ValueError as error:
        cause = why_unusable(reply, error, params.seed)
        return Counted(error=f"the counter's {cause}", reply=reply)


def tile_instruction(instruction: Instruction, source: Source, tile: Tile) -> Instruction:
    resolution = source.raster.resolution
    instruction = instruction.at_resolution(resolution and resolution * tile.scale)
    if not tile.least:
        return instruction
    return instruction.also(f"Count only objects over {tile.least // tile.scale} pixels long.")


def look_up(
    sources: Sequence[Source], instruction: Instruction, given: GivenCounts
) -> list[Counted]:
    """Given counts, cut down to the classes asked for if there are any."""
    results, mentioned = [], set[str]()
    others: Counts = {}
    for source in sources:
        try:
            counts = given.of(source.name)
        except ImageError as error:
            results.append(Counted(error=str(error)))
            continue
        if instruction.categories:
            respelled = Counter[str]()
            for label, count in counts.items():
                respelled[instruction.respelled(label)] += count
            named, unasked = counts_of_classes(respelled, instruction.categories)
            mentioned.update(named)
            others |= unasked
            counts = {category: named.get(category, 0) for category in instruction.categories}
        results.append(Counted(counts))

    if others and (absent := [label for label in instruction.categories if label not in mentioned]):
        logger.warning(
            "%s: never names %s, so that is taken as 0, but counts %s; "
            "if one of those is meant, ask for it by that name",
            given.place,
            ", ".join(map(repr, absent)),
            ", ".join(map(repr, others)),
        )
    return results


def with_one_spelling(results: Sequence[Counted]) -> list[Counted]:
    """Spell each label in all images as the first image did."""
    spellings = by_key(label for result in results for label in result.counts or ())
    return [
        replace(result, counts={spellings[label_key(k)]: n for k, n in result.counts.items()})
        if result.counts
        else result
        for result in results
    ]
