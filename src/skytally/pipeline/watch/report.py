"""A night's figures and files for MLflow."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from skytally.core.files import prepare_folder
from skytally.core.tables import as_text, write_table
from skytally.integrations.audits import metric_name
from skytally.integrations.tracking import Run
from skytally.pipeline.watch.ledger import Image
from skytally.pipeline.watch.night import Night
from skytally.pipeline.watch.series import Line, lines_to_show, plot_series, write_series

PLOT = "artifacts/series.png"
MOST_METRICS = 400
"""For the new images, and as many for all."""


def write_night(night: Night, name: str, folder: Path) -> None:
    """Write a run as the outbox holds one."""
    shutil.rmtree(folder, ignore_errors=True)
    prepare_folder(artifacts := folder / "artifacts")
    batch, images = night.batch, night.ledger.images
    write_series(night.points, artifacts / "series.csv")
    plot_series(night.points, lines_of(night), folder / PLOT)
    header = ("image", "label", "count", "status", "date", "dated_by", "unlike", "error")
    write_table(header, _count_rows(images), artifacts / "counts.csv")
    if batch.images:
        shutil.copyfile(night.drift_docs / "index.html", artifacts / "imagery-check.html")
    metrics = {
        "images.new": len(batch.new),
        "images.all": sum(image.counts is not None for image in images),
        "images.set_aside": sum(image.counts is None for image in images),
        "images.unlike": sum(bool(image.unlike) for image in batch.new),
        "alerts": len(night.alerts),
    }
    metrics |= _counts("new", batch.new) | _counts("all", images)
    tags = {"imagery.date": dates} if (dates := dates_of(night)) else {}
    run = Run(name=name, params={}, metrics={**metrics}, tags=tags)
    (folder / "run.json").write_text(run.model_dump_json(), encoding="utf-8")


def dates_of(night: Night) -> str | None:
    """Those of the new images that state one."""
    images = (*night.batch.new, *night.batch.aside)
    dates = sorted({str(image.date) for image in images if image.dated_by != "first seen"})
    return " to ".join(dict.fromkeys([dates[0], dates[-1]])) if dates else None


def lines_of(night: Night) -> list[Line]:
    return lines_to_show(night.points, [(rule.label, rule.zone) for rule in night.rules])


def _counts(prefix: str, images: Iterable[Image]) -> dict[str, int]:
    """A zone that none of the images reached has no figure, where zero would be a claim."""
    totals, by_zone = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for image in images:
        for label, count in (image.counts or {}).items():
            totals[label,] += count
            for zone, part in (image.zones or {}).items():
                by_zone[label, zone] += part.counts.get(label, 0)
    metrics = Counter[str]()
    for names, count in islice((*totals.most_common(), *by_zone.most_common()), MOST_METRICS):
        name = metric_name(prefix, *names)
        # Names that differ only in signs which MLflow forbids.
        while name in metrics:
            name += "_"
        metrics[name] = count
    return metrics


def _count_rows(images: Iterable[Image]) -> Iterator[tuple[object, ...]]:
    for image in sorted(images, key=lambda image: (image.date, image.name)):
        about = image.date, image.dated_by, "; ".join(image.unlike), as_text(image.error or "")
        status = "failed" if image.counts is None else "partial" if image.is_partial else "ok"
        for label, count in (image.counts or {"": 0}).items():
            yield (
                as_text(image.name),
                as_text(label),
                None if image.error else count,
                status,
                *about,
            )
