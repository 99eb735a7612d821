"""JSON Lines, read and written a row at a time."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, parse_json, replacing
from skytally.core.writing import finish_cut_off_writes

MAX_LINE_LENGTH = 64 << 20

R = TypeVar("R", bound=BaseModel)


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object, with its own keys in lower case. Blank lines are skipped."""
    finish_cut_off_writes(path.parent)
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
                if line.strip():
                    yield number, _parsed(line, f"{path}: line {number}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error


def read_rows(path: Path, shape: type[R]) -> Iterator[R]:
    for number, content in read_objects(path):
        yield as_row(content, shape, f"{path}: line {number}")


def as_row(content: dict[str, Any], shape: type[R], place: str) -> R:
    if isinstance(version := content.get("format_version"), int) and version > 1:
        raise InputError(f"{place}: is from a later SkyTally; upgrade to read it")
    try:
        return shape.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{place}: {describe_invalid(error)}; correct the line") from error


def write_rows(path: Path, rows: Iterable[BaseModel]) -> int:
    """Return the number of rows. A key that is `None` and was never given is left out."""
    count = 0
    with replacing(path) as partial_file, partial_file.open("w", encoding="ascii") as file:
        for row in rows:
            file.write(json.dumps(_dumped(row)) + "\n")
            count += 1
    return count


def _dumped(value: object) -> object:
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        return {key: _dumped(one) for key, one in value if one is not None or key in given}
    return [_dumped(one) for one in value] if isinstance(value, tuple | list) else value


def _parsed(line: str, place: str) -> dict[str, Any]:
    if len(line) >= MAX_LINE_LENGTH:
        raise InputError(f"{place}: is over the limit of {MAX_LINE_LENGTH >> 20} MiB; trim it")
    try:
        content = parse_json(line)
        if not isinstance(content, dict):
            raise ValueError("not an object")
    except ValueError as error:
        raise InputError(
            f"{place}: can't be read ({getattr(error, 'msg', error)}); "
            "the file must be JSON Lines, with one whole object on each line"
        ) from error
    # A key that differs only in case would be kept as another tool's, and its value missed.
    plain = {key.strip().lower(): value for key, value in content.items()}
    return plain if len(plain) == len(content) else content
