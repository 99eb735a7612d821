"""The scope of an evaluation: its setting, the classes that it scores, and their groups."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from skytally.core.errors import InputError
from skytally.core.labels import by_key, label_key, spoken
from skytally.datasets.benchmark import Benchmark, builtin_benchmarks, load_benchmark
from skytally.datasets.predictions import StatedInstruction
from skytally.recognition.instruction import Instruction
from skytally.recognition.vocabulary import counts_of_classes, unrelated_to

SETTINGS = ("open-vocabulary", "open-ended", "open-subclass")

_builtins = cache(builtin_benchmarks)


@dataclass(frozen=True, kw_only=True)
class Scope:
    setting: str
    benchmark: Benchmark | None
    known: tuple[str, ...]
    """Every class that a label can name, in the truth's spelling."""
    scored: tuple[str, ...]
    strict: bool
    """Whether a label that names no class is an error."""

    def class_of(self, label: str) -> str | None:
        """Return the class of which a label is a spelling or a synonym, if any."""
        if name := by_key(self.known).get(label_key(label)):
            return name
        if self.benchmark and (defined := self.benchmark.class_of(label)):
            return self._in_truth_spelling([defined])[0]
        named, _ = counts_of_classes({label: 1}, self.known)
        return next(iter(named), None)

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        """The classes of each mean, `all` first. Open-subclass has no other group."""
        defined = self.benchmark.groups if self.benchmark else {}
        if self.setting == "open-subclass":
            defined = {}
        return {"all": self.scored} | {
            group: tuple(name for name in self._in_truth_spelling(members) if name in self.scored)
            for group, members in defined.items()
        }

    def subclasses_of(self, parent: str) -> list[str]:
        """Return the classes under a parent, as the benchmark or else the vocabulary has them."""
        if self.benchmark:
            named, _ = counts_of_classes({parent: 1}, list(self.benchmark.parents))
            if named:
                return self._in_truth_spelling(self.benchmark.parents[next(iter(named))])
        others = unrelated_to([parent], self.known)
        return [name for name in self.known if name not in others]

    def _in_truth_spelling(self, defined: Sequence[str]) -> list[str]:
        benchmark = self.benchmark
        return [name for name in self.known if benchmark and benchmark.class_of(name) in defined]


def choose_scope(
    labelled: Sequence[str],
    stated: StatedInstruction | None,
    *,
    benchmark: str | os.PathLike[str] | None,
    setting: str | None,
    subclass: str | None,
    classes: str | Sequence[str] | None,
) -> Scope:
    """Decide what to score. `labelled` has the truth's classes; options override `stated`."""
    setting = _setting(setting, subclass, stated)
    defined = (
        _matching_builtin(labelled) if benchmark is None else _given_benchmark(benchmark, labelled)
    )
    known = list(labelled)
    if defined:
        spelled = set(map(defined.class_of, labelled))
        known += [name for name in defined.classes if name not in spelled]
    scope = Scope(
        setting=setting,
        benchmark=defined,
        known=tuple(known),
        scored=tuple(known),
        strict=setting == "open-vocabulary" and classes is None,
    )
    chosen = set(known) if classes is None else _named_classes(classes, scope)
    if setting == "open-subclass":
        parent = subclass or (stated.text if stated and stated.setting == setting else "")
        subclasses = scope.subclasses_of(parent) if parent else []
        if not subclasses and classes is None:
            raise _no_subclasses_error(parent)
        chosen &= set(subclasses or known)
    return replace(scope, scored=tuple(name for name in known if name in chosen))


def _setting(given: str | None, subclass: str | None, stated: StatedInstruction | None) -> str:
    if given is None:
        if subclass is not None:
            return "open-subclass"
        if stated is None:
            return "open-vocabulary"
        # Free text and whole prompts leave the labels to the model, as open-ended does.
        return stated.setting if stated.setting in SETTINGS else "open-ended"
    setting = spoken(given).replace(" ", "-")
    if setting not in SETTINGS:
        raise InputError(f"there is no setting {given!r:.60}; choose from {', '.join(SETTINGS)}")
    if subclass is not None and setting != "open-subclass":
        raise InputError(f"--subclass is for open-subclass, not {setting}; leave one of them out")
    return setting


def _matching_builtin(labelled: Sequence[str]) -> Benchmark | None:
    for benchmark in _builtins().values():
        if set(map(benchmark.class_of, labelled)) == set(benchmark.classes):
            return benchmark
    return None


def _given_benchmark(name: str | os.PathLike[str], labelled: Sequence[str]) -> Benchmark:
    benchmark = load_benchmark(name).or_classes(labelled, name)
    if not any(map(benchmark.class_of, labelled)):
        raise InputError(f"{name}: it has none of the truth's classes; name another benchmark")
    return benchmark


def _named_classes(classes: str | Sequence[str], scope: Scope) -> set[str]:
    chosen = set()
    for label in Instruction.of(classes=classes).categories:
        if (name := scope.class_of(label)) is None:
            raise InputError(
                f"the truth has no class {label!r}; choose from {', '.join(scope.known):.400}"
            )
        chosen.add(name)
    return chosen


def _no_subclasses_error(parent: str) -> InputError:
    if not parent:
        return InputError('open-subclass needs the parent class; add --subclass "sports field"')
    return InputError(
        f"no class of the truth is known to be a kind of {parent!r:.60}; "
        "list them with --classes, or under `parents` in a --benchmark file"
    )
