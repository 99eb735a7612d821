"""Asking an `Entailer` through the item cache."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skytally.cache import ItemCache, digest, json_kind
from skytally.models.protocols import Entailer

Pair = tuple[str, str]
"""A premise and a hypothesis."""


class Chances(NamedTuple):
    entailment: float
    neutral: float
    contradiction: float


_ENTAILMENTS = json_kind("entailments", Chances)


def cached_chances(model: Entailer, pairs: Iterable[Pair], cache: ItemCache) -> dict[Pair, Chances]:
    """Ask once for all pairs that the cache lacks. Those with no finite answer are left out."""
    keys = {pair: digest(pair, model.fingerprint) for pair in pairs}
    known = {pair: hit for pair, key in keys.items() if (hit := cache.look_up(_ENTAILMENTS, key))}
    if missing := [pair for pair in keys if pair not in known]:
        cache.prepare(_ENTAILMENTS, keys[missing[0]])
        for pair, row in zip(missing, model.entail(missing), strict=True):
            if np.isfinite(row).all():
                known[pair] = Chances(*row.tolist())
                cache.store(_ENTAILMENTS, keys[pair], known[pair])
    return known
