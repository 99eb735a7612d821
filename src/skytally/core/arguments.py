"""Checking a public function's arguments against its annotations."""

import inspect
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from itertools import chain
from numbers import Integral
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from skytally.core.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_WORDS = {
    "str": "a string",
    "PathLike": "a path",
    "int": "a whole number",
    "bool": "True or False",
    "ndarray": "a NumPy array",
    "Dataset": "an open rasterio data set",
    "Geometry": "a shapely geometry",
    "GeoFrame": "a GeoDataFrame or GeoSeries",
    "Params": "what `load_params` returns",
    "Mark": "one of the review's `objects` or `doubtful` masks",
    "Mapping": "a mapping",
    "object": "any value",
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function raise `InputError` for an argument of a wrong type."""
    parameters = inspect.signature(function).parameters

    def accepted(name: str, value: object) -> object:
        if (
            name not in parameters
            or (kind := parameters[name].annotation) is inspect.Parameter.empty
        ):
            return value
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            value = list(value)  # or checking it would use it up
        if (found := _misfit(value, kind)) is not None:
            raise InputError(f"{name}: can't be {found}; give {_described(kind)}")
        return value

    @wraps(function)
    def checking(*args: Any, **kwargs: Any) -> R:
        # Python itself reports surplus and unknown arguments.
        given: list[Any] = [*map(accepted, chain(parameters, [""] * len(args)), args)]
        named: dict[str, Any] = {name: accepted(name, value) for name, value in kwargs.items()}
        return function(*given, **named)

    return checking


def _misfit(value: Any, kind: Any) -> str | None:
    """Say what the value is, unless it is of this kind. The value itself could be a secret."""
    options = _options(kind)
    if any(not _is_collection(option) and _is_a(value, option) for option in options):
        return None
    found = "None" if value is None else f"of type {type(value).__name__}"
    parts: list[tuple[str, Any, Any]]
    for option in filter(_is_collection, options):
        if get_origin(option) is Mapping and isinstance(value, Mapping):
            keys, values = get_args(option)
            parts = [("a key", value.keys(), keys), ("a value", value.values(), values)]
        elif get_origin(option) is not Mapping and _is_list(value):
            parts = [("an item", value, get_args(option)[0])]
        else:
            continue
        for part, items, wanted in parts:
            for item in items:
                if not any(_is_a(item, allowed) for allowed in _options(wanted)):
                    return f"{found} with {part} of type {type(item).__name__}"
        return None
    return found


def _is_a(value: object, kind: Any) -> bool:
    if kind is bool:
        return isinstance(value, Integral | np.bool_) and value in (0, 1)
    if kind is int:
        return isinstance(value, Integral) and not isinstance(value, bool)
    return isinstance(value, _class_of(kind))


def _class_of(kind: Any) -> Any:
    """Without its parameters, and through any alias, which newer NumPy's `NDArray` is."""
    origin = get_origin(kind) or kind
    return _class_of(origin.__value__) if hasattr(origin, "__value__") else origin


def _is_list(value: object) -> bool:
    """Whether it iterates over its items. A table, for one, would give its columns' names."""
    if isinstance(value, str | bytes | Mapping | io.IOBase):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1


def _is_collection(kind: Any) -> bool:
    return getattr(get_origin(kind), "__module__", None) == "collections.abc"


def _options(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _described(kind: Any) -> str:
    options = _worth_naming(kind)
    single, phrases = [option for option in options if not _is_collection(option)], []
    for option in options:
        if not _is_collection(option):
            phrases.append(_word(option))
            continue
        items = _worth_naming(get_args(option)[-1])
        each = "those" if items == single else " or ".join(map(_word, items))
        if get_origin(option) is Mapping:
            phrases.append(f"a mapping from names to {each}")
        else:
            phrases.append("a list of those" if items == single else f"a list, each item {each}")
    return (
        " or ".join(phrases) if len(phrases) < 3 else f"{', '.join(phrases[:-1])}, or {phrases[-1]}"
    )


def _worth_naming(kind: Any) -> list[Any]:
    """Beside a path, a string is only another way to give one."""
    is_path = any(get_origin(option) is os.PathLike for option in _options(kind))
    return [option for option in _options(kind) if option not in (NoneType, is_path and str)]


def _word(kind: Any) -> str:
    name = _class_of(kind).__name__
    return _WORDS.get(name, f"a {name}")
