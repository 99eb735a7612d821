"""The label track: questions whose answers are computed from the labels."""

import logging
from collections.abc import Iterator
from functools import partial

from skytally.cache import ItemCache
from skytally.core.progress import progress_over
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params.qa import AskParams
from skytally.qa.ask.areas import area_questions
from skytally.qa.ask.phrasing import phrased
from skytally.qa.ask.places import half_questions, quarter_questions, relation_questions
from skytally.qa.ask.quantities import (
    comparison_questions,
    count_questions,
    presence_questions,
    total_questions,
)
from skytally.qa.ask.scene import Scene
from skytally.qa.asking import Asker
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, ListedImage, QAPair
from skytally.qa.rows import read_rows, write_rows
from skytally.qa.source.facts import ImageFacts

_FROM_COUNTS = (count_questions, presence_questions, comparison_questions, total_questions)
_FROM_GEOMETRY = (half_questions, relation_questions, quarter_questions, area_questions)

logger = logging.getLogger(__name__)


def ask_from_labels(folder: QAFolder, params: AskParams, models: Models, cache: ItemCache) -> None:
    """Writes a row for each image that has labels."""
    paths = {image.id: image.image for image in read_rows(folder.image_list, ListedImage)}
    records: Iterator[ImageRecord] = (
        ImageRecord(id=facts.id, image=paths[facts.id], vqa_pairs=pairs_about(facts, params))
        for facts in read_rows(folder.labels, ImageFacts)
    )
    if params.model:
        asker = Asker(models.chat(params.model), params, "ask", cache)
        records = _in_a_models_words(list(records), asker, params.model)
    write_rows(folder.label_pairs, records)


def pairs_about(facts: ImageFacts, params: AskParams) -> tuple[QAPair, ...]:
    """They depend on nothing but these facts and settings."""
    scene = Scene(facts, params)
    kinds = _FROM_COUNTS + _FROM_GEOMETRY if params.geometry else _FROM_COUNTS
    return tuple(pair for kind in kinds for pair in kind(scene))


def _in_a_models_words(
    records: list[ImageRecord], asker: Asker, name: str
) -> Iterator[ImageRecord]:
    causes = []
    with progress_over(len(records), "Phrasing answers", show=True) as progress:
        for record, failures in ask_each(asker.model, partial(phrased, asker, name), records):
            causes += failures
            yield record
            progress.finish_image()
    if causes:
        logger.warning("%d answers keep the template's words; first, %s", len(causes), causes[0])
