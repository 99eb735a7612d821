"""`answers.html` and the pages after it: each answer with its image, truth, verdict and reason."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from skytally.core.errors import ImageError
from skytally.core.files import replacing, write_jpeg
from skytally.core.rendering import render
from skytally.qa.folder import QAFolder, find_image, read_image
from skytally.qa.records import Verdict
from skytally.qa.score.verdicts import why_unscored

PAGE = "answers.html"
PAGE_FILES = (PAGE, "answers-*.html", "answers/*.jpg")

_ANSWERS_A_PAGE, _PICTURE_SIDE = 1000, 1024
_STATES = {"failed": "failed", "abstained": "unanswered", "unreadable": "undecided"}

logger = logging.getLogger(__name__)


class _Shown(NamedTuple):
    """One answer. The order of the fields is that of the page."""

    image: str
    question: str
    truth: str
    model: str
    answer: str
    state: str
    reason: str


class AnswerPages:
    """Collects answers in a temporary database, since a benchmark's texts may not fit in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("create table answers (answer)")
        self._size = 0

    def add(self, model: str, row: Verdict) -> None:
        state: str = row.verdict
        if row.verdict == "unscored":
            score = row.caption_score
            state = _STATES[why_unscored(row)] if score is None else f"{score:g} of 100"
        answer, reason = row.model_answer or "", row.error or row.reason or ""
        image = row.image or row.id or ""
        shown = _Shown(image, row.question, row.answer, model, answer, state, reason)
        self._database.execute("insert into answers values (?)", [json.dumps(shown)])
        self._size += 1

    def write(self, out: Path, folders: Sequence[Path]) -> None:
        """An image is shown if just one of the `folders` has it."""
        rows = self._database.execute("select answer from answers order by answer")
        answers = (_Shown(*json.loads(text)) for (text,) in rows)
        names = [PAGE, *(f"answers-{n + 1}.html" for n in range(1, self._pages))]
        pictures: dict[str, str | None] = {}
        for name in names:
            page = list(islice(answers, _ANSWERS_A_PAGE))
            for image in dict.fromkeys(answer.image for answer in page if answer.image):
                if image not in pictures:
                    pictures[image] = _write_picture(image, folders, out, len(pictures) + 1)
            html = render(
                "qa/score/answers.html.jinja",
                images=_by_image(page),
                pictures=pictures,
                names=names,
                name=name,
            )
            with replacing(out / name) as partial:
                partial.write_text(html, encoding="utf-8", errors="backslashreplace")
        if missing := [image for image, picture in pictures.items() if picture is None]:
            logger.info(
                "%s lacks %d of its images, such as %s; name their folder in --images",
                *(PAGE, len(missing), missing[0]),
            )

    def close(self) -> None:
        self._database.close()

    @property
    def _pages(self) -> int:
        return -(-self._size // _ANSWERS_A_PAGE)


def likely_folders(files: Sequence[Path]) -> list[Path]:
    """Return the files' folders, the current one, and the data sets directly in those."""
    near = {Path.cwd(), *(file.resolve().parent for file in files)}
    name = QAFolder(Path()).dataset.name
    return sorted(near | {found.parent for folder in near for found in folder.glob(f"*/{name}")})


def _by_image(answers: list[_Shown]) -> Iterator[tuple[str, list[list[_Shown]]]]:
    for image, about in groupby(answers, lambda answer: answer.image):
        yield image, [list(same) for _, same in groupby(about, lambda answer: answer[:3])]


def _write_picture(image: str, folders: Sequence[Path], out: Path, number: int) -> str | None:
    found = {}
    for folder in folders:
        with suppress(ImageError):
            found[find_image(image, folder).resolve()] = folder
    if len(found) != 1:
        return None
    try:
        picture = Image.fromarray(read_image(image, *found.values()).pixels)
    except ImageError:
        return None
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    write_jpeg(picture, out / (name := f"answers/{number:05d}.jpg"), quality=85)
    return name
