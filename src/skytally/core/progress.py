"""A progress bar over images that also moves within one, since one can take a minute.

With `SKYTALLY_PROGRESS=lines`, another program can follow the run: stderr gets lines such as
`skytally: progress: 42% Scouting` in place of the bar.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any

from tqdm import tqdm

OnProgress = Callable[[float], None]
"""Hears the share of a step that is done."""

_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
_SHARE_OF_THE_REST = {"Counting": 0.3, "Scouting": 0.5}
"""A guess for each step that others follow, whose length is not yet known."""


class _Lines:
    """The percentage of the whole run, which never falls, over its steps."""

    def __init__(self) -> None:
        self._reached = 0.0

    def begin(self, title: str) -> OnProgress:
        start, shown = self._reached % 100, -1  # after 100, another run begins
        length = (100 - start) * _SHARE_OF_THE_REST.get(title, 1)

        def report(share: float) -> None:
            nonlocal shown
            if (percent := int(start + share * length)) > shown:
                self._reached = shown = percent
                with suppress(BrokenPipeError):  # the reader has left; the files are still wanted
                    print(f"skytally: progress: {percent}% {title}", file=sys.stderr, flush=True)

        report(0)
        return report


_lines = _Lines()


class Progress:
    def __init__(self, bar: "tqdm[Any]", title: str, report: OnProgress | None = None) -> None:
        self._bar, self._title, self._report, self._finished = bar, title, report, 0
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
        if self._report and self._bar.total:
            self._report(position / self._bar.total)


@contextmanager
def progress_over(images: int, title: str, show: bool) -> Iterator[Progress]:
    """The bar shows only on a terminal, so that logs stay readable."""
    as_lines = show and os.environ.get("SKYTALLY_PROGRESS") == "lines"
    hidden = None if show and not as_lines else True
    with tqdm(
        total=images, bar_format=_FORMAT, disable=hidden, leave=False, miniters=0, smoothing=0.05
    ) as bar:
        yield Progress(bar, title, _lines.begin(title) if as_lines else None)
