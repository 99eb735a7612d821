"""A progress bar over images that also moves within one, since one can take a minute."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from tqdm import tqdm

OnProgress = Callable[[float], None]
"""Hears the share of a step that is done."""

_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"


class Progress:
    def __init__(self, bar: "tqdm[Any]", title: str) -> None:
        self._bar, self._title, self._finished = bar, title, 0
        self._start, self._length = 0.0, 1.0
        self._describe()

    def part(self, start: float, end: float) -> OnProgress:
        """Return a callback that moves the bar from `start` to `end` of the current item."""
        base, length = self._finished + self._start, self._length
        return lambda share: self._move_to(base + length * (start + share * (end - start)))

    def step(self, number: int, steps: int) -> "Progress":
        """Return the progress of one of the current scene's views."""
        step = copy(self)
        step._start, step._length = number / steps, 1 / steps
        return step

    def finish_image(self) -> None:
        self._finished += 1
        self._describe()
        self._move_to(self._finished)

    def _describe(self) -> None:
        self._bar.set_description_str(f"{self._title}: {self._finished}/{self._bar.total} images")

    def _move_to(self, position: float) -> None:
        self._bar.update(position - self._bar.n)


@contextmanager
def progress_over(images: int, title: str, show: bool) -> Iterator[Progress]:
    """The bar shows only on a terminal, so that logs stay readable."""
    hidden = None if show else True
    with tqdm(
        total=images, bar_format=_FORMAT, disable=hidden, leave=False, miniters=0, smoothing=0.05
    ) as bar:
        yield Progress(bar, title)
