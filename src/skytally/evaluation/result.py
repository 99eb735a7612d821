"""What `evaluate` and `compare` return."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A run's scores, in percent. A metric that the inputs can't give is absent, never zero."""

    metrics: Mapping[str, float]
    """The means over all scored classes that have truth."""
    per_class: Mapping[str, Mapping[str, float]]
    groups: Mapping[str, Mapping[str, float]]
    """The means over the benchmark's base, novel and parent classes."""
    intervals: Mapping[str, Mapping[str, tuple[float, float]]]
    """95% bootstrap intervals, by group and metric. Those of `metrics` are under `all`."""
    errors: Mapping[str, int]
    threshold: float | None
    """The score below which predictions were left out, if there was a sweep."""
    coverage: Mapping[str, Mapping[str, int]]
    """For each input, how many `images` are `done`, `failed` or `missing`; and `unlabelled`."""
    tokens: Mapping[str, int]
    mapping: Mapping[str, str | None]
    left_out: Mapping[str, int]
    """How many objects have each of the labels that go to no scored class."""
    setting: str
    benchmark: str | None

    def as_dict(self) -> dict[str, Any]:
        """What `skytally evaluate --json` prints."""
        content = asdict(self)
        return {"format_version": FORMAT_VERSION, **content.pop("metrics"), **content}


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`difference` is `b - a`. AP has no interval, and nor has a run on one image."""

    a: float
    b: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    images: int
    differences: Mapping[str, Mapping[str, Difference]]
    """By group, starting with `all`, and then by each metric that both runs have."""

    def as_dict(self) -> dict[str, Any]:
        """What `skytally compare --json` prints."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}
