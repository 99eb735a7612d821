"""Bootstrap intervals: how far a mean would move with another sample of images."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from skytally.evaluation.metrics import MetricArrays, Tallies, class_metrics, group_means, rounded

_WEIGHTS_AT_ONCE = 2_000_000


def resampled_means(
    tallies: Tallies, groups: Mapping[str, Sequence[str]], resamples: int, seed: int
) -> dict[str, MetricArrays]:
    """Return each group's means for every draw. The draws depend only on seed and image count."""
    batches = [
        group_means(class_metrics(tallies.totals(weights)), tallies.classes, groups)
        for weights in image_weights(
            len(tallies.images), 10 * len(tallies.classes), resamples, seed
        )
    ]
    if not batches:
        return {}
    return {
        group: {name: np.concatenate([batch[group][name] for batch in batches]) for name in means}
        for group, means in batches[0].items()
    }


def image_weights(
    images: int, width: int, resamples: int, seed: int
) -> Iterator[NDArray[np.float64]]:
    """Yield how often each image is drawn, in batches of shape (draws, images).

    `width` is the number of sums that the caller computes for a draw, which limits a batch's size.
    """
    if images < 2:
        return
    random, step = np.random.default_rng(seed), max(1, _WEIGHTS_AT_ONCE // max(images, width))
    for start in range(0, resamples, step):
        draws = (random.integers(images, size=images) for _ in range(min(step, resamples - start)))
        yield np.array([np.bincount(draw, minlength=images) for draw in draws], float)


def interval(draws: NDArray[np.float64]) -> tuple[float, float] | None:
    """Return the middle 95% of the finite draws, or None if there are none."""
    if not len(defined := draws[np.isfinite(draws)]):
        return None
    low, high = np.percentile(defined, [2.5, 97.5])
    return rounded(low), rounded(high)
