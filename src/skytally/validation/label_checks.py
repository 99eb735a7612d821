"""What the gate on the labels expects of each table."""

import great_expectations.expectations as gxe

from skytally.validation.gate import Check


def image_checks() -> list[Check]:
    exists = gxe.ExpectColumnValuesToNotBeNull(
        column="file", description="Every mask has its image."
    )
    opens = gxe.ExpectColumnValuesToBeNull(column="read_error", description="Every image opens.")
    valid = gxe.ExpectColumnValuesToBeNull(
        column="label_error", description="All labels open, and keep to their format."
    )
    size = gxe.ExpectColumnPairValuesToBeEqual(
        column_A="labelled_size",
        column_B="file_size",
        ignore_row_if="either_value_is_missing",
        description="The labels have the size of their image.",
    )
    one_split = gxe.ExpectColumnValuesToBeNull(
        column="copy_in_another_split", description="No picture is in two splits."
    )
    has_mask = gxe.ExpectColumnValuesToBeInSet(
        column="lacks_mask", value_set=[False], description="In a folder, all have masks or none."
    )
    return [
        Check(exists, "is the mask of no image", "add the image, or remove the mask"),
        Check(opens, "fails to open ({read_error})", "replace or remove it"),
        Check(valid, "has bad labels: {label_error}", "correct them, or check --format"),
        Check(
            size,
            "is {file_size}, but its labels are for {labelled_size}",
            "use the image that was labelled",
        ),
        Check(
            one_split,
            "has the same pixels as {copy_in_another_split}, in another split",
            "remove one, or take a single split with --split",
        ),
        Check(has_mask, "has no mask, so it gets no counts", "add its mask", warn_only=True),
    ]


def id_checks() -> list[Check]:
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two images share an id.")
    return [Check(once, "shares the id {id} with another image", "rename one")]


def class_checks() -> list[Check]:
    named = gxe.ExpectColumnValuesToBeInSet(
        column="is_a_name", value_set=[True], description="Every class has a short, printable name."
    )
    return [Check(named, "has no name that a question could use", "rename it")]
