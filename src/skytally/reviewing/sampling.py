"""A total and its interval from plots that were drawn with unequal chances.

The draw is priority sampling (Duffield, Lund and Thorup, 2007), which can go on by one plot at a
time. The estimate is the model's count plus each checked plot's error over its chance, and is
unbiased whatever the model. Errors are few and of very unequal weight, so a normal interval would
be too narrow. Misses and extras each get a gamma interval (Fay and Feuer, 1997) instead.
"""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TAIL = 0.025
_BLIND_SHARES = (0.02, 0.12)
_NEIGHBOURS_WEIGHT = 0.5
_EVEN_SHARE = 0.5
"""Of the weight, which is spread evenly, since the misses are where the model saw nothing."""


def weights_of(counts: Floats, around: Floats) -> Floats:
    """A plot's error grows as the root of its count, and misses lie near other objects."""
    guided = np.sqrt(counts + _NEIGHBOURS_WEIGHT * around)
    even = _EVEN_SHARE / (1 - _EVEN_SHARE) * guided.mean() or 1
    weights: Floats = guided + even
    return weights


def chances(weights: Floats, threshold: float) -> Floats:
    """`threshold` is the priority of the first plot that was not drawn, or 0 if all were."""
    return np.minimum(1, weights / threshold) if threshold else np.ones_like(weights)


def margins(
    true: Floats, errors: Floats, odds: Floats, least: tuple[float, float]
) -> tuple[float, float]:
    """How far the true total may lie under and over the estimate.

    The arrays have the checked plots' counts, errors and chances. `least` has the lowest chance of
    any plot that the model saw something in, and of any plot at all: where an unseen extra, and an
    unseen miss, would weigh most.
    """
    usual = float(np.mean(abs(errors[errors != 0]))) if errors.any() else 1
    # The more lies where the model saw nothing, the likelier it is to have missed a full plot.
    blind = ((true - 1).clip(min=0) * (errors == true)) @ (1 / odds) / max(1, true @ (1 / odds))
    sizes = usual, float(np.interp(blind, _BLIND_SHARES, (usual, max(usual, true.max()))))
    extras, misses = (
        _gamma_margins(side.clip(min=0), odds, size * (1 / chance - 1))
        for side, size, chance in zip((-errors, errors), sizes, least, strict=True)
    )
    return math.hypot(misses[0], extras[1]), math.hypot(misses[1], extras[0])


def spread(errors: Floats, odds: Floats, later_odds: Floats) -> float:
    """In proportion to the interval's width, if the same plots had the `later_odds`."""
    squares = np.square(errors) + 1 / len(errors)
    return float(np.sqrt(np.sum(squares * (1 / later_odds - 1) / odds)))


def _gamma_margins(errors: Floats, odds: Floats, unseen: float) -> tuple[float, float]:
    """Under and over the errors' sum in the unchecked plots."""
    total, variance = float(errors @ (1 / odds - 1)), float(np.square(errors / odds) @ (1 - odds))

    def quantile(share: float, mean: float, variance: float) -> float:
        if not mean:
            return 0
        return float(scipy.special.gammaincinv(mean**2 / variance, share) * variance / mean)

    high = quantile(1 - _TAIL, total + unseen / 2, variance + unseen**2 / 2)
    return total - quantile(_TAIL, total, variance), max(0, high - total)
