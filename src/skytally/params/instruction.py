"""What the DVC pipeline looks for. `detect` takes that from its own arguments."""

from typing import Literal, Self

from pydantic import model_validator

from skytally.params.section import Section


class InstructionParams(Section):
    setting: Literal["open-vocabulary", "open-ended", "open-subclass", "free-text"] = (
        "open-vocabulary"
    )
    classes: str | tuple[str, ...] | None = None
    text: str | None = None
    rules: str | tuple[str, ...] = ()
    benchmark_rules: bool = True
    counts: str | None = None
    examples: str | None = None

    @model_validator(mode="after")
    def _fits_the_setting(self) -> Self:
        if bool(self.text) != (self.setting in ("open-subclass", "free-text")):
            raise ValueError("instruction.text goes with the open-subclass and free-text settings")
        if self.classes and self.setting != "open-vocabulary":
            raise ValueError("instruction.classes is only for the open-vocabulary setting")
        return self
