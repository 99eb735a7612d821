"""Some failed items are part of a result, which DVC will keep. Only failures are none."""

import logging

from skytally.errors import InputError

logger = logging.getLogger(__name__)


def report_failures(stage: str, items: str, first: str | None, some_succeeded: bool) -> None:
    if not some_succeeded:
        raise InputError(f"{stage} failed on all {items}. The first: {first}")
    logger.warning(
        "%s failed on %s; to retry failed requests, run `dvc repro --force --single-item %s` and "
        "then `dvc repro`. The first: %s",
        *(stage, items, stage, first),
    )
