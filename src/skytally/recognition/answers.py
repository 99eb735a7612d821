"""The image-text model is slow, so it is asked about few masks. Look-alikes share its answers.

The model is a Gaussian process over a mask's pooled features and its length.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from skytally.recognition.footprints import Floats

_PRIOR, _PRIOR_SPREAD, _NOISE = -3.5, 4.0, 0.2
"""Of log-odds. The noise is an answer's variance, as a share of the prior's."""
_FEATURE_SCALE, _LENGTH_SCALE = 0.35, 6.0
_FLOOR = -5.0
"""Or a sea of sure ground would drown a rare object before it is asked about."""
_UNDECIDED = -0.5
_WORTH_ASKING, _WORTH_EXPLORING = 0.05, 0.2


@dataclass(frozen=True)
class Answers:
    looks: NDArray[np.float16]
    """For each mask that was asked about, its unit features and then the log of its length."""
    odds: Floats
    """As (masks, labels)."""

    @classmethod
    def none(cls, channels: int, labels: int) -> Self:
        return cls(np.empty((0, channels + 1), np.float16), np.empty((0, labels)))

    def plus(self, looks: NDArray[np.float16], odds: Floats) -> Self:
        return type(self)(np.vstack([self.looks, looks]), np.vstack([self.odds, odds]))

    def expected(self, looks: NDArray[np.float16]) -> Floats:
        """The log-odds that these masks would get, as (masks, labels)."""
        return self._posterior(looks)[0]

    def questions(
        self, looks: NDArray[np.float16], worth: Floats, prominence: Floats
    ) -> Iterator[int]:
        """The masks to ask about, of those whose `worth` is not 0.

        By turns: one that is likely to be judged wrongly, and a prominent one that is unlike all
        answered, as a rare object is. Each is chosen as if those before had been answered.
        """
        means, explained = self._posterior(looks)
        margins, worth = np.abs(means - _UNDECIDED).min(axis=1), worth.copy()
        for turn in range(len(looks)):
            variances = (1 - np.square(explained).sum(axis=0)).clip(min=1e-6)
            spreads = np.sqrt(variances)
            doubt = (
                worth
                * spreads
                * scipy.special.ndtr(-margins / _PRIOR_SPREAD / spreads)
                / _WORTH_ASKING
            )
            novelty = (worth > 0) * prominence * variances / _WORTH_EXPLORING
            in_turn = (doubt, novelty) if turn % 2 else (novelty, doubt)
            if (gains := next((gains for gains in in_turn if gains.max() >= 1), None)) is None:
                return
            yield (best := int(gains.argmax()))
            rest = _kernel(looks[[best]], looks)[0] - explained[:, best] @ explained
            explained = np.vstack([explained, rest / np.sqrt(variances[best] + _NOISE)])
            worth[best] = 0

    def _posterior(self, looks: NDArray[np.float16]) -> tuple[Floats, Floats]:
        """The means, and a factor of the covariance that the answers explain."""
        noise = _NOISE * np.eye(len(self.looks))
        factor = scipy.linalg.cholesky(_kernel(self.looks, self.looks) + noise, lower=True)
        explained, residuals = (
            scipy.linalg.solve_triangular(factor, x, lower=True)
            for x in (_kernel(self.looks, looks), self.odds.clip(min=_FLOOR) - _PRIOR)
        )
        return _PRIOR + explained.T @ residuals, explained


def _kernel(first: NDArray[np.float16], second: NDArray[np.float16]) -> Floats:
    a, b = first.astype(np.float64), second.astype(np.float64)
    unlike = (1 - a[:, :-1] @ b[:, :-1].T) / _FEATURE_SCALE
    kernel: Floats = np.exp(-unlike - (a[:, -1:] - b[:, -1]) ** 2 / _LENGTH_SCALE)
    return kernel
