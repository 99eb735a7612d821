"""Reading and writing the QA files: JSON Lines a row at a time, and JSON reports."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, parse_json, replacing
from skytally.core.labels import Counts
from skytally.core.progress import progress_over
from skytally.core.writing import finish_cut_off_writes
from skytally.qa.records import Answer, ImageCounts

MAX_LINE_LENGTH = 64 << 20

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)

_ANSWERS_PREFIX, _JUDGED = "vqa_pairs_with_", "questions"
_IMAGE_KEYS = ("format_version", "id", "image", "split")


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each non-blank line's number and JSON object, with top-level keys in lower case."""
    finish_cut_off_writes(path.parent)
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
                if line.strip():
                    yield number, _parse_line(line, f"{path}: line {number}")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error


def read_rows(path: Path, model: type[R]) -> Iterator[R]:
    for number, content in read_objects(path):
        yield as_row(content, model, f"{path}: line {number}")


def as_row(content: dict[str, Any], model: type[R], place: str) -> R:
    """Validate `content` as a `model`. An error names `place`, such as a file and line."""
    if isinstance(version := content.get("format_version"), int) and version > 1:
        raise InputError(f"{place}: is from a later SkyTally; upgrade to read it")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{place}: {describe_invalid(error)}; correct the line") from error


def write_rows(path: Path, rows: Iterable[BaseModel]) -> None:
    """Write JSON Lines atomically. Unset `None` fields are left out."""
    with replacing(path) as partial_file, partial_file.open("w", encoding="ascii") as file:
        for row in rows:
            file.write(json.dumps(_to_json(row)) + "\n")


def write_json(path: Path, content: object, indent: int = 2) -> None:
    with replacing(path) as partial_file:
        partial_file.write_text(json.dumps(content, indent=indent) + "\n", encoding="ascii")


def with_progress(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """Yield `items`, one for each image, under a progress bar."""
    with progress_over(total, title, show=True) as progress:
        for item in items:
            yield item
            progress.finish_image()


def _to_json(value: object) -> object:
    if isinstance(value, BaseModel):
        given = value.model_fields_set
        return {key: _to_json(item) for key, item in value if item is not None or key in given}
    return [_to_json(item) for item in value] if isinstance(value, tuple | list) else value


def _parse_line(line: str, place: str) -> dict[str, Any]:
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
    lowered = {key.strip().lower(): value for key, value in content.items()}
    return lowered if len(lowered) == len(content) else content


def read_counts(path: Path) -> dict[str, Counts]:
    """Return each image's counts from a labels file, by image id."""
    return {row.id: row.counts for row in read_rows(path, ImageCounts)}


def ratio(total: int, count: int) -> float | None:
    """Return `total / count` rounded for a report, or `None` if `count` is 0."""
    return round(total / count, 6) if count else None


def read_answers(path: Path) -> Iterator[tuple[str, Answer]]:
    """Yield each answer with its place, such as "line 3"."""
    for place, row in read_flat(path):
        yield place, as_row(row, Answer, f"{path}: {place}")


def read_flat(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a row for each answer, from flat rows or RSVLM-QA's answer files and judged files."""
    for number, content in read_objects(path):
        yield from _flat_rows(content, path, f"line {number}")


def _flat_rows(
    content: dict[str, Any], path: Path, line: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    lists = [key for key in content if key.startswith(_ANSWERS_PREFIX)]
    if _JUDGED in content and "question" not in content:
        lists = [_JUDGED]
    if not lists:
        if "vqa_pairs" in content and "question" not in content:
            raise InputError(
                f"{path}: {line}: has questions but no `{_ANSWERS_PREFIX}<model>`; "
                "get answers to a data set with `skytally qa answer`"
            )
        yield line, content
        return
    image = {key: content[key] for key in _IMAGE_KEYS if key in content}
    for key in lists:
        model, pairs = key.removeprefix(_ANSWERS_PREFIX), content[key]
        if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
            raise InputError(f"{path}: {line}: `{key}` is not a list of pairs; correct the line")
        for number, pair in enumerate(pairs, 1):
            row = {name.strip().lower(): value for name, value in pair.items()}
            if f"{model}_answer" in row:
                row["model_answer"] = row.pop(f"{model}_answer")
            named = {} if key == _JUDGED else {"model": model}
            yield f"{line}, pair {number} of {model}", row | image | named
