"""A candidate's answers to all the questions of a data set."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path

from skytally.cache import ItemCache, digest
from skytally.core.errors import InputError
from skytally.models.backends import Models
from skytally.params import Params
from skytally.qa.answer.candidates import (
    Candidate,
    ChatCandidate,
    ImageQuestions,
    Question,
    Response,
)
from skytally.qa.answer.detecting import DetectingCandidate
from skytally.qa.folder import read_image
from skytally.qa.records import Answer, ImageRecord, QAPair
from skytally.qa.rows import read_rows, with_progress, write_rows

_COPIED_FIELDS = {"question_id", "question_type", "question", "answer"}
_COPIED_FIELDS |= {"source", "value", "about", "review"}
_LONGEST_STEM = 80


@dataclass
class Coverage:
    """How many questions were answered, failed or passed over. `first_error` names its image."""

    answered: int = 0
    failed: int = 0
    abstained: int = 0
    first_error: str | None = None

    def add(self, row: Answer) -> None:
        self.answered += (gap := row.gap) is None
        self.failed += gap == "failed"
        self.abstained += gap == "abstained"
        if gap == "failed" and row.error is not None and self.first_error is None:
            self.first_error = f"{row.image}: {row.error.removeprefix(f'{row.image}: ')}"


def answer_questions(
    dataset: Path,
    candidate: str,
    out: Path,
    params: Params,
    models: Models,
    cache: ItemCache,
    images: Path | None = None,
) -> Coverage:
    """Write an answer row for each pair, in order. `images` defaults to the data set's folder."""
    # All of it is read first, so that a bad line stops the run before anything is paid for.
    image_count = sum(1 for _ in _with_questions(dataset))
    if not image_count:
        raise InputError(f"{dataset}: has no vqa_pairs; give a data set, such as qa.jsonl")
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{images}: is not a folder; name the one that holds the images")
    respond, coverage = candidate_named(candidate, params, models, cache), Coverage()
    records, ahead = tee(_with_questions(dataset))
    responses = respond(_image_questions(record, images or dataset.parent) for record in ahead)

    def rows() -> Iterator[Answer]:
        for record in with_progress(records, image_count, f"Answering with {candidate}"):
            for pair in record.vqa_pairs:
                coverage.add(row := _answer_row(record, pair, candidate, next(responses)))
                yield row

    write_rows(out, rows())
    return coverage


def file_stem(candidate: str) -> str:
    """Return a safe file stem, unique to the candidate even where file names ignore case."""
    safe = "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)*", candidate.lower()))[:_LONGEST_STEM]
    return candidate if safe == candidate else f"{safe}_{digest(candidate)[:8]}"


def _with_questions(dataset: Path) -> Iterator[ImageRecord]:
    return (record for record in read_rows(dataset, ImageRecord) if record.vqa_pairs)


def candidate_named(name: str, params: Params, models: Models, cache: ItemCache) -> Candidate:
    """Build the candidate that `--model` names: a chat model, a blind one, or SkyTally."""
    if (model := chat_model_of(name, params)) is None:
        return DetectingCandidate(params, models, cache)
    return ChatCandidate(models.chat(model), params.answer, cache, is_blind(name))


def chat_model_of(candidate: str, params: Params) -> str | None:
    """Return the name of the candidate's chat model, or `None` if the candidate is SkyTally."""
    kind, _, model = (part.strip() for part in candidate.partition(":"))
    if is_blind(candidate):
        return model or params.answer.blind_model
    return None if kind.lower() == "skytally" and not model else candidate


def is_blind(candidate: str) -> bool:
    return candidate.partition(":")[0].strip().lower() == "blind"


def _image_questions(record: ImageRecord, folder: Path) -> ImageQuestions:
    questions = tuple(Question(pair.question_type, pair.question) for pair in record.vqa_pairs)
    return ImageQuestions(record.image, partial(read_image, record.image, folder), questions)


def _answer_row(record: ImageRecord, pair: QAPair, candidate: str, response: Response) -> Answer:
    given = {key: value for key, value in vars(response).items() if value is not None}
    return Answer(
        id=record.id,
        image=record.image,
        **pair.model_dump(include=_COPIED_FIELDS, exclude_none=True),
        model=candidate,
        **{**given, "model_answer": response.model_answer},
    )
