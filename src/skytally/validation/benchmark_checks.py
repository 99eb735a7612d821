"""What the benchmark's gate expects of each table."""

from collections.abc import Sequence

import great_expectations.expectations as gxe

from skytally.validation.benchmark_tables import NOTHING
from skytally.validation.gate import Check

# Sets that count pixels from 1, as DOTA does, reach one past the edge.
MAX_PIXELS_OUTSIDE = 1


def file_checks() -> list[Check]:
    opens = gxe.ExpectColumnValuesToBeNull(column="read_error", description="Every image opens.")
    return [Check(opens, "fails to open ({read_error})", "replace or remove it")]


def image_checks() -> list[Check]:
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


def category_checks() -> list[Check]:
    named = gxe.ExpectColumnValuesToNotBeNull(column="name", description="Each has a name.")
    return [*_id_checks("category"), Check(named, "has no name", "give it one")]


def annotation_checks(
    category_ids: Sequence[str], classes: Sequence[str], has_masks: bool
) -> list[Check]:
    image = gxe.ExpectColumnPairValuesToBeEqual(
        column_A="image_id",
        column_B="listed_image_id",
        description="Each belongs to an image that the labels list.",
    )
    category = gxe.ExpectColumnValuesToBeInSet(
        column="category_id",
        value_set=[id for id in category_ids if id != NOTHING],
        description="Each belongs to a category that the labels list.",
    )
    known = gxe.ExpectColumnValuesToBeInSet(
        column="class", value_set=list(classes), description="Each class is the benchmark's."
    )
    readable = gxe.ExpectColumnValuesToBeNull(
        column="shape_error", description="Each box can be read, and each mask fits its image."
    )
    area = gxe.ExpectColumnValuesToBeBetween(
        column="shorter_side", min_value=0, strict_min=True, description="Each box has an area."
    )
    inside = gxe.ExpectColumnValuesToBeBetween(
        column="pixels_outside",
        max_value=MAX_PIXELS_OUTSIDE,
        description=f"Each box lies inside its image, to within {MAX_PIXELS_OUTSIDE} pixel.",
    )
    in_pixels = gxe.ExpectColumnValuesToBeInSet(
        column="is_fractions", value_set=[False], description="Each box is in pixels."
    )
    filled = gxe.ExpectColumnValuesToBeBetween(
        column="mask_area", min_value=1, description="No mask is empty (a warning only)."
    )
    alike = gxe.ExpectColumnValuesToBeInSet(
        column="has_mask",
        value_set=[has_masks],
        description="Either all objects have masks, or none has (a warning only).",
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
