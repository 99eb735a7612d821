"""The gate before the benchmark. It writes the only copy of `data/` that the stages read."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skytally.datasets.benchmark import Benchmark, load_benchmark, write_benchmark
from skytally.datasets.canonical import with_classes_of, write_coco
from skytally.datasets.coco import parse_coco
from skytally.datasets.labelled import LabelledSet
from skytally.datasets.workspace import BENCHMARK, IMAGES, LABELS
from skytally.files import replacing
from skytally.imagery.sidecars import sidecars_of
from skytally.imagery.sources import source_in
from skytally.labels import is_label
from skytally.params.scene import SceneParams
from skytally.validation import benchmark_checks as checks
from skytally.validation import benchmark_tables as tables
from skytally.validation.gate import Table, run_gate
from skytally.writing import finish_cut_off_writes, sha256_of

FORMAT_VERSION = 1
IMAGE_LIST = "images.json"


@dataclass(frozen=True)
class CheckedData:
    """`images` has the name, sha256, width and height of every image, labelled or not."""

    benchmark: Benchmark
    images: list[dict[Any, Any]]
    labelled: LabelledSet


def check_data(data: Path, out: Path, docs: Path, scene: SceneParams | None = None) -> None:
    """Writes `out` only if all is well, and Data Docs in any case."""
    checked = checked_data(data, docs, scene=scene)
    listing = {"format_version": FORMAT_VERSION, "images": checked.images}
    with replacing(out / IMAGE_LIST) as partial:
        partial.write_bytes(json.dumps(listing, indent=1).encode("ascii") + b"\n")
    write_coco(checked.labelled, checked.benchmark.credit, out / LABELS)
    write_benchmark(checked.benchmark, out / BENCHMARK)


def checked_data(
    data: Path, docs: Path, origin: Path | None = None, scene: SceneParams | None = None
) -> CheckedData:
    """Messages point to `origin`, if `data` was just made from it and won't be kept."""
    finish_cut_off_writes(data)
    place = origin or data / LABELS
    sections = tables.read_sections(data / LABELS)
    categories = tables.category_table(sections["categories"])
    names = filter(is_label, categories["name"].dropna())
    benchmark = _definition(data / BENCHMARK).or_classes(names, place)
    files = tables.file_table(data / IMAGES, scene)
    images = tables.image_table(sections["images"], files)
    annotations = tables.annotation_table(sections, benchmark)
    of_annotations = checks.annotation_checks(
        categories["id"].dropna().tolist(), benchmark.classes, bool(annotations["has_mask"].any())
    )
    every_table = [
        Table("files", origin or data / IMAGES, files, checks.file_checks()),
        Table("images", place, images, checks.image_checks()),
        Table("categories", place, categories, checks.category_checks()),
        Table("annotations", place, annotations, of_annotations),
    ]
    run_gate([table for table in every_table if len(table.rows)], docs)

    labelled = parse_coco(sections, place, quiet=origin is not None)
    joined = zip(labelled.images, images["file"], strict=True)
    labelled = replace(labelled, images=tuple(replace(one, name=file) for one, file in joined))
    listing = files.sort_values("name")[["name", "sha256", "width", "height"]].to_dict("records")
    for image in listing:
        source = source_in(data / IMAGES, image["name"], SceneParams())
        # A world file moves the objects, so DVC must see it change.
        if sidecars := sidecars_of(Path(str(source.content))):
            image["sidecars"] = {path.name: sha256_of(path) for path in sidecars}
    return CheckedData(benchmark, listing, with_classes_of(benchmark, labelled, place))


def _definition(path: Path) -> Benchmark:
    return load_benchmark(path) if os.path.lexists(path) else Benchmark(name="custom")
