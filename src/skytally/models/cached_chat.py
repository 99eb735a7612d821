"""Asking a `ChatModel`: through the item cache, and as many things at once as it allows."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from skytally.cache import ItemCache, digest, json_kind
from skytally.models.protocols import ChatModel, ChatRequest, Reply

_REPLIES = json_kind("replies", Reply)
_WAITING_PER_THREAD = 8
# Two threads with one request would both miss the cache, and both pay.
_UNDER_WAY = WeakValueDictionary[str, "threading.Lock"]()
_UNDER_WAY_LOCK = threading.Lock()

T = TypeVar("T")
R = TypeVar("R")


def cached_reply(model: ChatModel, request: ChatRequest, cache: ItemCache) -> Reply:
    """The raw reply, which is stored whether or not it can be read. A failed request is not."""
    pixels = None if request.picture is None else request.picture.digest
    key = digest(pixels, request.prompt, request.schema, vars(request.sampling), model.fingerprint)
    with _UNDER_WAY_LOCK:
        lock = _UNDER_WAY.setdefault(key, threading.Lock())
    with lock:
        return cache.fetch(_REPLIES, key, partial(model.generate, request))


def ask_each(model: ChatModel, ask: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order, with at most the model's limit under way. An error cancels the rest."""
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
