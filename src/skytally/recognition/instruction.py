"""What the user asks for, in one of the paper's settings."""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from skytally.core.errors import InputError
from skytally.core.files import MAX_SMALL_FILE_BYTES, read_bytes
from skytally.core.labels import MAX_LABEL_LENGTH, MAX_LABELS, by_key, is_label, label_key

Setting = Literal["open-vocabulary", "open-ended", "open-subclass", "free-text", "prompt-file"]

MAX_TEXT_LENGTH = 20_000
_COMMAS = re.compile("[,\n\uff0c]")
_WORDS_WITH_SEMICOLONS = re.compile(r"[\w\s,;-]*")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Instruction:
    """`text` is the parent class, the free text or the whole prompt, as the setting says."""

    setting: Setting
    categories: tuple[str, ...] = ()
    text: str = ""
    rules: tuple[str, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)
    """A category under the key of each other name that a benchmark has for it."""

    def __post_init__(self) -> None:
        words = "".join([self.text, *self.rules])
        if len(words) > MAX_TEXT_LENGTH:
            raise InputError(f"the instruction is over {MAX_TEXT_LENGTH} characters; shorten it")
        if re.search("[\0\ud800-\udfff]", words):
            raise InputError("the instruction is not plain text; give it in UTF-8")
        if self.setting not in ("open-vocabulary", "open-ended") and not self.text:
            raise InputError("the instruction is empty; say what to look for")

    @classmethod
    def of(
        cls,
        *,
        classes: str | Sequence[str] | None = None,
        subclass: str | None = None,
        everything: bool = False,
        text: str | None = None,
        prompt_file: Path | None = None,
        rules: str | Sequence[str] = (),
    ) -> Self:
        if everything + sum(ask is not None for ask in (classes, subclass, text, prompt_file)) != 1:
            raise InputError(
                "give exactly one of classes, subclass, everything, instruction and prompt_file"
            )
        if classes is not None:
            asked = cls("open-vocabulary", categories=_categories(classes))
        elif subclass is not None:
            asked = cls("open-subclass", text=subclass.strip())
        elif text is not None:
            asked = cls("free-text", text=text.strip())
        elif prompt_file is not None:
            asked = cls("prompt-file", text=_read_prompt(prompt_file))
        else:
            asked = cls("open-ended")
        listed = [rules] if isinstance(rules, str) else rules
        return replace(asked, rules=tuple(rule.strip() for rule in listed if rule.strip()))

    @property
    def summary(self) -> str:
        """The instruction in a few words, for a heading."""
        return {
            "open-vocabulary": ", ".join(self.categories),
            "open-ended": "every object",
            "open-subclass": f"every kind of {self.text}",
            "free-text": self.text,
            "prompt-file": "what the prompt file asks for",
        }[self.setting] + "".join(f" ({rule})" for rule in self.rules)

    def also(self, rule: str) -> Self:
        """Add a rule, unless it is a prompt file, which is sent as it is."""
        return self if self.setting == "prompt-file" else replace(self, rules=(*self.rules, rule))

    def at_resolution(self, metres: float | None) -> Self:
        if metres is None:
            return self
        return self.also(f"One pixel of this image is {metres:.3g} m on the ground.")

    def respelled(self, label: str) -> str:
        return self.spellings.get(label_key(label), label)

    @classmethod
    def of_record(cls, record: Any) -> Self:
        try:
            return TypeAdapter(cls).validate_python(record)
        except ValidationError as error:
            raise InputError("the result's instruction is damaged; run `detect` again") from error

    def as_record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "spellings"}


def _categories(classes: str | Sequence[str]) -> tuple[str, ...]:
    if isinstance(classes, str):
        # Between plain words a semicolon can only be a separator. Elsewhere it may be meant.
        plain = _WORDS_WITH_SEMICOLONS.fullmatch(classes)
        classes = _COMMAS.split(classes.replace(";", ",") if plain else classes)
    labels = [label.strip() for label in classes if label.strip()]
    if not 1 <= len(labels) <= MAX_LABELS:
        raise InputError(f'give from 1 to {MAX_LABELS} classes, as in --classes "ship, harbor"')
    for label in labels:
        if not is_label(label):
            raise InputError(
                f"{label!r:.60} can't be a class; use words, {MAX_LABEL_LENGTH} characters at most"
            )
    spellings = by_key(labels)
    for label in labels:
        if (first := spellings[label_key(label)]) != label:
            logger.warning("%r and %r are one class, which is counted as %r", first, label, first)
    return tuple(spellings.values())


def _read_prompt(path: Path) -> str:
    try:
        prompt = read_bytes(path, MAX_SMALL_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    try:
        return Instruction("prompt-file", text="\n".join(prompt.splitlines()).strip()).text
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
