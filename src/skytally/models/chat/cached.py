"""Calling a `ChatModel` through the item cache, with concurrent or batched requests."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar
from weakref import WeakValueDictionary

from skytally.cache import ItemCache, digest, json_kind
from skytally.core.errors import ImageError
from skytally.models.protocols import BatchChatModel, ChatModel, ChatRequest, Reply, Sampling

_STORED = json_kind("replies", Reply)
_WAITING_PER_THREAD = 8
_BATCHES_AHEAD = 8
# Two threads with one request would both miss the cache, and both pay.
_IN_FLIGHT = WeakValueDictionary[str, "threading.Lock"]()
_IN_FLIGHT_LOCK = threading.Lock()

T = TypeVar("T")
R = TypeVar("R")


def _decode_reply(data: bytes) -> Reply:
    reply = _STORED.decode(data)
    if reply.truncated and not reply.text:
        raise ValueError("reasoning used up its tokens, so it is asked for again")
    return reply


_REPLIES = _STORED._replace(decode=_decode_reply)


def cached_reply(model: ChatModel, request: ChatRequest, cache: ItemCache) -> Reply:
    """Return the raw reply, and cache it even if it can't be parsed. A failure is not cached."""
    key = _key(model, request)
    with _IN_FLIGHT_LOCK:
        lock = _IN_FLIGHT.setdefault(key, threading.Lock())
    with lock:
        return cache.fetch(_REPLIES, key, partial(model.generate, request))


def ask_each(model: ChatModel, ask: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `ask` over the items in order, `model.concurrency` at once. An error cancels the rest."""
    if model.concurrency == 1:
        yield from map(ask, items)
        return
    pool, waiting = ThreadPoolExecutor(model.concurrency), deque[Future[R]]()
    try:
        for item in items:
            waiting.append(pool.submit(ask, item))
            if len(waiting) > _WAITING_PER_THREAD * model.concurrency:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batched_ahead(
    model: ChatModel,
    items: Iterable[T],
    request_of: Callable[[T], ChatRequest | None],
    cache: ItemCache,
) -> Iterator[T]:
    """Yield the items, first caching their replies in batches if the model can take batches."""
    remaining = iter(items)
    if isinstance(model, BatchChatModel) and cache.computes:
        while window := list(islice(remaining, _BATCHES_AHEAD * model.batch_size)):
            _cache_in_batches(model, filter(None, map(request_of, window)), cache)
            yield from window
    yield from remaining


def _cache_in_batches(
    model: BatchChatModel, requests: Iterable[ChatRequest], cache: ItemCache
) -> None:
    groups = defaultdict[tuple[Sampling, bool], dict[str, ChatRequest]](dict)
    for request in requests:
        # A sampled reply would depend on the rest of its batch, which its key doesn't cover.
        greedy = request.sampling.temperature == 0 and request.schema is None
        if greedy and cache.look_up(_REPLIES, key := _key(model, request)) is None:
            cache.prepare(_REPLIES, key)
            groups[request.sampling, request.picture is None][key] = request
    for group in groups.values():
        waiting = iter(group.items())
        while batch := dict(islice(waiting, model.batch_size)):
            # Asking for each alone will show which of them is at fault.
            with suppress(ImageError):
                replies = model.generate_batch(list(batch.values()))
                for key, reply in zip(batch, replies, strict=True):
                    cache.store(_REPLIES, key, reply)


def _key(model: ChatModel, request: ChatRequest) -> str:
    pixels = None if request.picture is None else request.picture.digest
    return digest(pixels, request.prompt, request.schema, vars(request.sampling), model.fingerprint)
