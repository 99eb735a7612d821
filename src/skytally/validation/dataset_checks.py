"""What the data set's gate expects of each table."""

import great_expectations.expectations as gxe
import pandas as pd

from skytally.qa.question_types import CATEGORIES
from skytally.validation.gate import Check

LEAST_YES, MOST_YES = 0.3, 0.7
FEWEST_TO_BALANCE = 100

_AGAIN = "correct the line, or generate the set again"


def image_checks(images: pd.DataFrame, with_files: bool, with_labels: bool) -> list[Check]:
    schema = _none("schema_fault", "Every line has the layout of a data set.")
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two images share an id.")
    present = _none("missing_file", "Every image has a file.")
    apart = _none("splits", "No image's content is in two splits.")
    counts = _none("wrong_counts", "Every image's counts are those of its labels.")
    checks = [
        Check(schema, "does not fit the layout ({schema_fault})", _AGAIN),
        Check(once, "shares its id with another image", _AGAIN),
    ]
    if with_files:
        checks += [
            Check(
                present,
                "has no file {missing_file}",
                "put it there, or give `qa check` --images or --no-images",
            ),
            Check(apart, "is in the splits {splits}", "keep it in one, or generate with --split"),
        ]
    if with_labels:
        checks.append(Check(counts, "has {wrong_counts}", _AGAIN))
    return [*checks, _has_pairs(images)]


def pair_checks() -> list[Check]:
    once = gxe.ExpectColumnValuesToBeUnique(column="id", description="No two pairs share an id.")
    known = gxe.ExpectColumnValuesToNotBeNull(column="category", description="Every type is known.")
    text = _none("text_fault", "No question or answer is empty, or an error message.")
    value = _none("wrong_value", "Every typed value follows from its image's counts.")
    return [
        Check(once, "shares its id with another pair", _AGAIN),
        Check(known, "has the unknown type {type!r}", f"use one of {', '.join(CATEGORIES)}"),
        Check(text, "has {text_fault}", "edit or remove the pair"),
        Check(value, "{wrong_value}", _AGAIN),
    ]


def balance_checks(presence: pd.DataFrame) -> list[Check]:
    """It fails only where other questions about the same images could have been half and half."""
    even = gxe.ExpectColumnMeanToBeBetween(
        column="yes",
        min_value=LEAST_YES,
        max_value=MOST_YES,
        description=f"Yes answers {LEAST_YES:.0%} to {MOST_YES:.0%} of the presence questions.",
    )
    if len(presence) < FEWEST_TO_BALANCE:
        excuse = "so small a set may be uneven"
    elif min(presence["could_be_yes"].mean(), presence["could_be_no"].mean()) < 0.5:
        excuse = "the labels allow no even split"
    else:
        excuse = None
    remedy = (
        f"{excuse}, but a guess will score well on them"
        if excuse
        else "add questions with the rarer answer, or accept those that curation removed"
    )
    fault = "questions are answered yes {observed:.0%} of the time"
    return [Check(even, fault, remedy, warn_only=excuse is not None)]


def _has_pairs(images: pd.DataFrame) -> Check:
    some = gxe.ExpectColumnMaxToBeBetween(
        column="pairs", min_value=1, description="There are pairs."
    )
    remedy = "check that the lines have `vqa_pairs`, and that curation did not remove them all"
    errors = (f"the first one's description failed: {one}" for one in images["error"].dropna())
    return Check(some, "have no pairs", next(errors, remedy))


def _none(column: str, description: str) -> gxe.ExpectColumnValuesToBeNull:
    return gxe.ExpectColumnValuesToBeNull(column=column, description=description)
