"""The settings that only a project has: its zones, and the rules that raise an alert."""

from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, model_validator

from skytally.params.section import Section


def _is_a_folders_name(name: str) -> str:
    name = name.strip().rstrip("/").removeprefix("data/")
    if not name or name.startswith(".") or {*name} & {"/", "\\"}:
        raise ValueError("give the name of a folder in data/")
    return name


FolderName = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_is_a_folders_name)]


class ZoneParams(Section):
    path: str | None = None
    field: str | None = None
    layer: str | None = None


class Rule(Section):
    """`up_by` and `down_by` are shares of the count on the date before."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str
    zone: str | None = None
    above: NonNegativeInt | None = None
    below: NonNegativeInt | None = None
    up_by: float | None = Field(default=None, gt=0)
    down_by: float | None = Field(default=None, gt=0, le=1)

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if {self.above, self.below, self.up_by, self.down_by} == {None}:
            raise ValueError("a rule needs one of above, below, up_by and down_by")
        return self


class AlertParams(Section):
    rules: tuple[Rule, ...] = Field(default=(), max_length=100)
