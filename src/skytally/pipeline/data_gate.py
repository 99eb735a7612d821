"""The data gate: checks `data/`, and writes the checked labels and lists that later stages read."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skytally.core.files import read_json, replacing
from skytally.core.labels import is_label
from skytally.core.writing import finish_cut_off_writes, sha256_of
from skytally.datasets.benchmark import Benchmark, load_benchmark, write_benchmark
from skytally.datasets.coco import parse_coco
from skytally.datasets.data_folder import BENCHMARK, IMAGES, LABELS, with_classes_of, write_coco
from skytally.datasets.labelled import LabelledSet
from skytally.imagery.locations import sidecars_of
from skytally.imagery.sources import source_in
from skytally.integrations.gates import Check, Table, all_in, all_null, gxe, run_gate
from skytally.params.recognition import SceneParams
from skytally.pipeline import data_tables
from skytally.pipeline.layout import DATES

FORMAT_VERSION = 1
IMAGE_LIST = "images.json"

# Sets that count pixels from 1, as DOTA does, reach one past the edge.
MAX_PIXELS_OUTSIDE = 1


@dataclass(frozen=True)
class CheckedData:
    """`images` has the name, sha256, width and height of every image, labelled or not."""

    benchmark: Benchmark
    images: list[dict[Any, Any]]
    labelled: LabelledSet


def check_data(data: Path, out: Path, docs: Path, scene: SceneParams | None = None) -> None:
    """Run the gate as a stage. Writes `out` only if the checks pass, and Data Docs in any case."""
    checked = checked_data(data, docs, scene=scene)
    dates = read_json(data / DATES) if (data / DATES).exists() else {}
    images = [i | {"date": dates[i["name"]]} if i["name"] in dates else i for i in checked.images]
    listing = {"format_version": FORMAT_VERSION, "images": images}
    with replacing(out / IMAGE_LIST) as partial:
        partial.write_bytes(json.dumps(listing, indent=1).encode("ascii") + b"\n")
    write_coco(checked.labelled, checked.benchmark.credit, out / LABELS)
    write_benchmark(checked.benchmark, out / BENCHMARK)


def checked_data(
    data: Path, docs: Path, origin: Path | None = None, scene: SceneParams | None = None
) -> CheckedData:
    """Run the gate, and return the data. Messages name `origin`, if `data` is a copy of it."""
    finish_cut_off_writes(data)
    place = origin or data / LABELS
    sections = data_tables.read_sections(data / LABELS)
    categories = data_tables.category_table(sections["categories"])
    names = filter(is_label, categories["name"].dropna())
    benchmark = read_benchmark(data / BENCHMARK).or_classes(names, place)
    files = data_tables.file_table(data / IMAGES, scene)
    images = data_tables.image_table(sections["images"], files)
    annotations = data_tables.annotation_table(sections, benchmark)
    category_ids = [id for id in categories["id"].dropna() if id != data_tables.NOTHING]
    has_masks = bool(annotations["has_mask"].any())
    annotation_checks = _annotation_checks(category_ids, benchmark.classes, has_masks)
    tables = [
        Table("files", origin or data / IMAGES, files, _file_checks()),
        Table("images", place, images, _image_checks()),
        Table("categories", place, categories, _category_checks()),
        Table("annotations", place, annotations, annotation_checks),
    ]
    run_gate([table for table in tables if len(table.rows)], docs)

    labelled = parse_coco(sections, place, quiet=origin is not None)
    joined = zip(labelled.images, images["file"], strict=True)
    labelled = replace(labelled, images=tuple(replace(entry, name=file) for entry, file in joined))
    listing = files.sort_values("name")[["name", "sha256", "width", "height"]].to_dict("records")
    for image in listing:
        source = source_in(data / IMAGES, image["name"], SceneParams())
        # A world file moves the objects, so DVC must see it change.
        if sidecars := sidecars_of(Path(str(source.content))):
            image["sidecars"] = {path.name: sha256_of(path) for path in sidecars}
    return CheckedData(benchmark, listing, with_classes_of(benchmark, labelled, place))


def read_benchmark(path: Path) -> Benchmark:
    return load_benchmark(path) if os.path.lexists(path) else Benchmark(name="custom")


def _file_checks() -> list[Check]:
    opens = all_null("read_error", "Every image opens.")
    return [Check(opens, "fails to open ({read_error})", "replace or remove it")]


def _image_checks() -> list[Check]:
    exists = gxe.ExpectColumnValuesToNotBeNull(
        column="file", description="Every labelled image has a file."
    )
    once = gxe.ExpectColumnValuesToBeUnique(column="file", description="No file is listed twice.")
    size = gxe.ExpectColumnPairValuesToBeEqual(
        column_A="labelled_size",
        column_B="file_size",
        ignore_row_if="either_value_is_missing",
        description="The labels give each image the size that its file has.",
    )
    return [
        *_id_checks("image"),
        Check(exists, "has no file of its own in images/", "add the file, or correct the entry"),
        Check(once, "shares its file with another entry", "merge them"),
        Check(
            size,
            "is {file_size}, but labelled as {labelled_size}",
            "correct the entry, or use the image that was labelled",
        ),
    ]


def _category_checks() -> list[Check]:
    named = gxe.ExpectColumnValuesToNotBeNull(column="name", description="Each has a name.")
    return [*_id_checks("category"), Check(named, "has no name", "give it one")]


def _annotation_checks(
    category_ids: Sequence[str], classes: Sequence[str], has_masks: bool
) -> list[Check]:
    image = gxe.ExpectColumnPairValuesToBeEqual(
        column_A="image_id",
        column_B="listed_image_id",
        description="Each belongs to an image that the labels list.",
    )
    category = all_in(
        "category_id", category_ids, "Each belongs to a category that the labels list."
    )
    known = all_in("class", classes, "Each class is the benchmark's.")
    readable = all_null("shape_error", "Each box can be read, and each mask fits its image.")
    area = gxe.ExpectColumnValuesToBeBetween(
        column="shorter_side", min_value=0, strict_min=True, description="Each box has an area."
    )
    inside = gxe.ExpectColumnValuesToBeBetween(
        column="pixels_outside",
        max_value=MAX_PIXELS_OUTSIDE,
        description=f"Each box lies inside its image, to within {MAX_PIXELS_OUTSIDE} pixel.",
    )
    in_pixels = all_in("is_fractions", [False], "Each box is in pixels.")
    filled = gxe.ExpectColumnValuesToBeBetween(
        column="mask_area", min_value=1, description="No mask is empty (a warning only)."
    )
    alike = all_in(
        "has_mask", [has_masks], "Either all objects have masks, or none has (a warning only)."
    )
    box_remedy = "correct or remove it (boxes here are [x, y, width, height])"
    return [
        *_id_checks("annotation"),
        Check(image, "has the unknown image_id {image_id}", "correct or remove it"),
        Check(category, "has the unknown category_id {category_id}", "correct or remove it"),
        Check(
            known, "has the unknown class {class!r}", "add it to the benchmark, or as a spelling"
        ),
        Check(readable, "can't be used ({shape_error})", "correct or remove it"),
        Check(area, "has a box with no area, {box}", box_remedy),
        Check(inside, "has a box {pixels_outside:g} pixels outside the image, {box}", box_remedy),
        Check(in_pixels, "has a box in fractions of the image, {box}", "give it in pixels"),
        Check(filled, "has an empty mask", "no mask can match it", warn_only=True),
        Check(alike, "has no mask", "its whole image keeps only its boxes", warn_only=True),
    ]


def _id_checks(kind: str) -> list[Check]:
    given = gxe.ExpectColumnValuesToNotBeNull(column="id", description=f"Each {kind} has an id.")
    unique = gxe.ExpectColumnValuesToBeUnique(column="id", description="No id stands twice.")
    return [
        Check(given, "has no id", "give it one"),
        Check(unique, "shares its id with another", "give each an id of its own"),
    ]
