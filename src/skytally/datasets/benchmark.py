"""A benchmark's definition: its classes, their groups, and its rules for counting."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from ruamel.yaml import YAML

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_packaged_yaml, read_yaml, replacing
from skytally.core.labels import MAX_LABEL_LENGTH, MAX_LABELS, by_key, is_label, label_key, spoken

BUILTIN_NAMES = ("nwpu", "dior", "xbd", "aerial-maritime")
RULE_SETTINGS = ("all", "open-vocabulary", "open-ended", "open-subclass")
_MAX_RULES = 100


def _checked_label(text: str) -> str:
    if not is_label(text):
        raise ValueError(f"{text!r:.60} is not a name of at most {MAX_LABEL_LENGTH} characters")
    return text


def _split_names(given: object) -> object:
    if isinstance(given, str):
        return [name for name in given.split(",") if name.strip()]
    return () if given is None else given


def _listed_rules(given: object) -> object:
    return [given] if isinstance(given, str) else () if given is None else given


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names, after checking that no two are spellings of one."""
    seen: dict[str, str] = {}
    for name in names:
        if (key := label_key(name)) in seen:
            raise ValueError(f"{seen[key]!r} and {name!r} are the same name")
        seen[key] = name
    return names


def _spelled_classes(labels: Iterable[str], info: ValidationInfo) -> tuple[str, ...]:
    """Return the classes that the labels spell, going by the fields validated so far."""
    owners = by_key(info.data.get("classes", ()))
    for name, others in info.data.get("spellings", {}).items():
        owners |= dict.fromkeys(map(label_key, others), name)
    for label in labels:
        if label_key(label) not in owners:
            raise ValueError(f"{label!r} is not among the classes")
    return tuple(dict.fromkeys(owners[label_key(label)] for label in labels))


_Name = Annotated[str, AfterValidator(_checked_label)]
_Names = Annotated[tuple[_Name, ...], Field(max_length=MAX_LABELS), BeforeValidator(_split_names)]
_Rules = Annotated[tuple[str, ...], Field(max_length=_MAX_RULES), BeforeValidator(_listed_rules)]
_Table = dict[str, tuple[str, ...]]


class Benchmark(BaseModel):
    """A benchmark's definition. All its fields spell each class as `classes` does."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    format_version: Literal[1] = 1
    name: str = Field(min_length=1)
    credit: str = ""
    where_to_get: str = ""
    classes: Annotated[_Names, AfterValidator(_distinct)] = ()
    spellings: dict[_Name, _Names] = Field(default={}, max_length=MAX_LABELS)
    novel: Annotated[_Names, AfterValidator(_spelled_classes)] = ()
    parents: dict[_Name, _Names] = Field(default={}, max_length=MAX_LABELS)
    rules: dict[str, _Rules] = Field(default={}, max_length=len(RULE_SETTINGS))

    def class_of(self, label: str) -> str | None:
        """Return the class of which a label is a spelling, if any."""
        key = label_key(label)
        for name in self.classes:
            if key in map(label_key, (name, *self.spellings.get(name, ()))):
                return name
        return None

    @property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """The sets of classes that get a mean of their own: base, novel and each parent."""
        base = tuple(name for name in self.classes if name not in self.novel)
        return ({"base": base, "novel": self.novel} if self.novel else {}) | self.parents

    def rules_for(self, setting: str) -> tuple[str, ...]:
        return (*self.rules.get("all", ()), *self.rules.get(setting, ()))

    def or_classes(self, labels: Iterable[str], place: object) -> "Benchmark":
        """Return this benchmark, taking `labels` as its classes if it defines none."""
        if self.classes:
            return self
        classes = list(by_key(label.strip() for label in labels).values())
        return define_benchmark(self.model_dump() | {"classes": classes}, place)

    @field_validator("spellings")
    @classmethod
    def _unambiguous(cls, spellings: _Table, info: ValidationInfo) -> _Table:
        _distinct(tuple(spellings))
        owners = by_key(info.data.get("classes", ()))
        table = dict(zip(_spelled_classes(spellings, info), spellings.values(), strict=True))
        for name, others in table.items():
            for other in others:
                if (owner := owners.setdefault(label_key(other), name)) != name:
                    raise ValueError(f"{other!r} would mean both {owner!r} and {name!r}")
        return table

    @field_validator("parents")
    @classmethod
    def _known_members(cls, parents: _Table, info: ValidationInfo) -> _Table:
        _distinct(tuple(parents))
        for parent, members in parents.items():
            if parent.lower() in ("all", "base", "novel"):
                raise ValueError(f"{parent!r} already names a mean, so it can't be a parent")
            if not members:
                raise ValueError(f"{parent!r} has no classes under it")
        return {parent: _spelled_classes(members, info) for parent, members in parents.items()}

    @field_validator("rules")
    @classmethod
    def _known_settings(cls, rules: _Table) -> _Table:
        _distinct(tuple(rules))
        settings = by_key(RULE_SETTINGS)
        for setting in rules:
            if label_key(setting) not in settings:
                raise ValueError(f"{setting!r:.60} is not one of {', '.join(RULE_SETTINGS)}")
        return {
            settings[label_key(key)]: tuple(filter(None, texts)) for key, texts in rules.items()
        }


def builtin_benchmarks() -> dict[str, Benchmark]:
    return {name: _builtin(name) for name in BUILTIN_NAMES}


def load_benchmark(name_or_file: str | os.PathLike[str]) -> Benchmark:
    """Load a built-in benchmark or a YAML file. A built-in's name wins, so write `./nwpu`."""
    if isinstance(name_or_file, str):
        if (name := spoken(name_or_file).replace(" ", "-")) in BUILTIN_NAMES:
            return _builtin(name)
        if not os.path.exists(name_or_file):
            raise InputError(
                f"{name_or_file}: no such benchmark or file; "
                f"give one of {', '.join(BUILTIN_NAMES)}, or a YAML file of your own"
            )
    path = Path(name_or_file)
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(
            f"{path}: not a benchmark definition; write lines such as `classes: [ship, harbor]`"
        )
    return define_benchmark(content | {"name": content.get("name") or path.stem}, path)


def define_benchmark(content: Mapping[str, Any], place: object) -> Benchmark:
    filled = {key: value for key, value in content.items() if value is not None}
    try:
        return Benchmark.model_validate(filled)
    except ValidationError as error:
        cause = describe_invalid(error).replace("Value error, ", "")
        raise InputError(f"{place}: not a valid benchmark ({cause}); correct it") from error


def write_benchmark(benchmark: Benchmark, path: Path) -> None:
    content = {key: value for key, value in benchmark.model_dump(mode="json").items() if value}
    with replacing(path) as partial:
        YAML().dump(content, partial)


def _builtin(name: str) -> Benchmark:
    return define_benchmark(read_packaged_yaml(f"datasets/benchmarks/{name}.yaml"), name)
