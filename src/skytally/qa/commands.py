"""The `skytally qa` commands that inspect or export a set. `api.py` has those that run its steps.

A command imports its step when it runs, since some need optional packages or are slow to import.
"""

import json
import logging
from dataclasses import asdict
from pathlib import Path

from skytally.core.writing import Output
from skytally.qa.folder import QAFolder, dataset_file

logger = logging.getLogger(__name__)

_STATS_FIGURE = "question-types.png"


def review(path: Path, decisions: Path | None, port: int) -> None:
    """Serve the review page until Ctrl-C."""
    from skytally.integrations.server import listening, url_of
    from skytally.qa.review import ReviewQueue, how_to_apply, page_of

    folder = QAFolder(dataset_file(path).parent if path.exists() else path)
    queue = ReviewQueue(folder, decisions or folder.decisions)
    if not queue.items:
        logger.info("No pair is flagged or sampled. To review more, raise curate.sample.")
        return
    server = listening(page_of(queue), port)
    logger.info("Open %s, and press Ctrl-C here to stop", url_of(server))
    logger.info("%s", how_to_apply(queue.path))
    server.serve_forever()
    logger.info("Decided: %d of %d pairs", len(queue.items) - queue.undecided(), len(queue.items))


def check(
    path: Path, images: Path | None, no_images: bool, docs: Path | None, overwrite: bool
) -> None:
    from skytally.integrations.gates import check_docs
    from skytally.qa.gates.dataset import check_file

    dataset = dataset_file(path)
    check_docs(docs := docs or QAFolder(dataset.parent).dataset_docs, overwrite)
    tables = check_file(dataset, None if no_images else images or dataset.parent, docs)
    size = f"{len(tables.pairs)} pairs on {len(tables.images)} images"
    print(f"{dataset}: {size} pass; see {docs / 'index.html'}")


def stats(path: Path, out: Path | None, as_json: bool, overwrite: bool) -> None:
    from skytally.qa.stats import dataset_stats, plot_types, stats_lines, write_stats

    found = dataset_stats(dataset := dataset_file(path))
    if out:
        output = Output(out / "stats.json", "qa stats", [_STATS_FIGURE], overwrite, [dataset])
        with output.staged() as staging:
            write_stats(found, staging)
            plot_types(found, staging / _STATS_FIGURE)
    for line in [json.dumps(asdict(found))] if as_json else stats_lines(found):
        logger.info("%s", line)


def export(path: Path, out: Path, images: Path | None, overwrite: bool) -> None:
    from skytally.qa.export import export_dataset

    contents = export_dataset(dataset_file(path), out, images, overwrite)
    logger.info(
        "Wrote %d images and %d pairs to %s", contents.images.total(), contents.pairs.total(), out
    )
