"""A file of answers as flat rows, whether it has those or RSVLM-QA's line for each image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skytally.core.errors import InputError
from skytally.qa.records import Answer
from skytally.qa.rows import as_row, read_objects

_ANSWERED = "vqa_pairs_with_"
_OF_THE_IMAGE = ("format_version", "id", "image", "split")


def read_answers(path: Path) -> Iterator[tuple[str, Answer]]:
    """In order, each with its place in the file, such as "line 3"."""
    for number, content in read_objects(path):
        for place, row in _flat_rows(content, path, f"line {number}"):
            yield place, as_row(row, Answer, f"{path}: {place}")


def _flat_rows(
    content: dict[str, Any], path: Path, line: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    lists = [key for key in content if key.startswith(_ANSWERED)]
    if not lists:
        if "vqa_pairs" in content and "question" not in content:
            raise InputError(
                f"{path}: {line}: has questions but no `{_ANSWERED}<model>`; "
                "get answers to a data set with `skytally qa answer`"
            )
        yield line, content
        return
    image = {key: content[key] for key in _OF_THE_IMAGE if key in content}
    for key in lists:
        model, pairs = key.removeprefix(_ANSWERED), content[key]
        if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
            raise InputError(f"{path}: {line}: `{key}` is not a list of pairs; correct the line")
        for number, pair in enumerate(pairs, 1):
            own = {name.strip().lower(): value for name, value in pair.items()}
            if f"{model}_answer" in own:
                own["model_answer"] = own.pop(f"{model}_answer")
            yield f"{line}, pair {number} of {model}", own | image | {"model": model}
