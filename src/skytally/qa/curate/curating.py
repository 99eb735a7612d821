"""From both tracks' pairs to the set that the gate checks, and all that was left out of it."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from skytally.cache import ItemCache, digest
from skytally.core.files import replacing
from skytally.models.backends import Models
from skytally.models.chat.cached import ask_each
from skytally.params import Params
from skytally.params.qa import CurateParams
from skytally.qa.asking import Asker
from skytally.qa.curate.decisions import decided, key_of, read_decisions
from skytally.qa.curate.joining import joined_records
from skytally.qa.curate.report import Report, why_removed
from skytally.qa.curate.rules import checked_by_rules
from skytally.qa.curate.screening import Screened, screen
from skytally.qa.folder import QAFolder
from skytally.qa.records import ImageRecord, QAPair
from skytally.qa.rows import write_rows

logger = logging.getLogger(__name__)


def curate(
    folder: QAFolder, decisions: Path, params: Params, models: Models, cache: ItemCache
) -> None:
    """Writes `curated`, `removed`, `review_queue` and `curation`."""
    made = read_decisions(decisions)
    decided_ids = {key.question_id for key in made}
    report = Report(params.curate.model, made)
    removed, queue = list[ImageRecord](), list[ImageRecord]()

    def kept_of(screened: Screened) -> ImageRecord:
        record = screened.record
        kept, out, queued = list[QAPair](), list[QAPair](), list[QAPair]()
        report.add_image(screened)
        for pair in record.vqa_pairs:
            final, sampled = decided(pair, made.get(key_of(pair))), _is_sampled(pair, params.curate)
            report.add_pair(pair, final, sampled)
            (out if why_removed(final) else kept).append(final)
            # A pair whose decision went stale needs another look, and a decision may be regretted.
            if pair.flags or sampled or key_of(pair).question_id in decided_ids:
                queued.append(pair)
        removed.extend(_part(record, out))
        queue.extend(_part(record, queued))
        return record.model_copy(update={"vqa_pairs": tuple(kept)})

    checked = (checked_by_rules(one, params.ask.uncountable) for one in joined_records(folder))
    screened = _screened(checked, folder, params.curate, models, cache)
    write_rows(folder.curated, map(kept_of, screened))
    write_rows(folder.removed, removed)
    write_rows(folder.review_queue, queue)
    with replacing(folder.curation) as partial:
        partial.write_text(json.dumps(report.as_json(), indent=1) + "\n", encoding="ascii")
    for warning in report.warnings(decisions):
        logger.warning("%s", warning)
    logger.info("%s", report.summary())


def _screened(
    records: Iterable[ImageRecord],
    folder: QAFolder,
    params: CurateParams,
    models: Models,
    cache: ItemCache,
) -> Iterator[Screened]:
    if params.model is None:
        return map(Screened, records)
    asker = Asker(models.chat(params.model), params, "curate", cache)
    size = params.pairs_per_request
    return ask_each(asker.model, lambda one: screen(one, folder.root, asker, size), records)


def _is_sampled(pair: QAPair, params: CurateParams) -> bool:
    """By the pair's own id, so that no other pair's coming or going changes it."""
    draw = int(digest("sample", params.seed, pair.question_id)[:12], 16) / 16**12
    return not pair.flags and draw < params.sample


def _part(record: ImageRecord, pairs: list[QAPair]) -> list[ImageRecord]:
    shown = record.model_dump(include={"id", "image", "split", "counts"}, exclude_none=True)
    return [ImageRecord(**shown, vqa_pairs=tuple(pairs))] if pairs else []
