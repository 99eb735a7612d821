"""An audit's estimates in MLflow, in the run that counted."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from skytally.core.errors import SkyTallyError
from skytally.core.results import Estimate
from skytally.integrations.tracking import amend_runs

OBJECTS_TAG, CHECKED_TAG = "objects_sha256", "count"

logger = logging.getLogger(__name__)


def metric_name(*parts: str) -> str:
    """MLflow allows few signs in a name."""
    return ".".join(re.sub(r"[^\w -]", "_", part)[:60] for part in parts)


def log_audit(objects_sha256: str, estimates: Sequence[Estimate], folder: Path) -> None:
    """The runs are looked for in the project that holds the folder, or else the current one."""
    overall = [row for row in estimates if row.zone is None and row.low is not None]
    metrics = {
        metric_name("audit", row.label, name): float(getattr(row, name))
        for row in overall
        for name in ("estimate", "low", "high", "checked")
    }
    places = (
        place for start in (folder.resolve(), Path.cwd()) for place in (start, *start.parents)
    )
    project = next((place for place in places if (place / "dvc.yaml").exists()), Path.cwd())
    try:
        tags = {CHECKED_TAG: "audited" if overall else "unchecked"}
        if any(row.is_partial for row in overall):
            tags[CHECKED_TAG] = "audited where searched"
        if not amend_runs(project / "runs", (OBJECTS_TAG, objects_sha256), metrics, tags):
            logger.warning(
                "%s: MLflow has no run of this result, so the audit is not there", folder
            )
    except SkyTallyError as error:
        logger.warning("%s", error)
