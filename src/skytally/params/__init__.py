"""The settings that change a result, in one section per stage, and how they are loaded."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PrivateAttr, ValidationError
from ruamel.yaml import YAML

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_packaged_yaml, read_yaml, replacing
from skytally.params.layers import LayerParams
from skytally.params.project import AlertParams, FolderName, ZoneParams
from skytally.params.qa import (
    AnswerParams,
    AskParams,
    CurateParams,
    DescribeParams,
    JudgeParams,
    QAParams,
    ScoreParams,
    SourceParams,
)
from skytally.params.recognition import (
    BaselineParams,
    CountParams,
    EmbedParams,
    EvaluateParams,
    InstructionParams,
    LearnParams,
    MatchParams,
    ProposeParams,
    SceneParams,
)
from skytally.params.section import Section

logger = logging.getLogger(__name__)

PROFILES = ("laptop", "fast", "gpu", "paper")
METHODS = ("default", "paper")
QA_SECTIONS = ("qa", "source", "ask", "describe", "curate", "answer", "judge", "score")
PROJECT_SECTIONS = ("dataset", "instruction", "zones", "alerts")
"""Only the pipeline reads these. `detect` has arguments in their place."""

Precision = Literal["fp32", "bf16", "int8"]


@dataclass(frozen=True)
class _Record:
    """The settings as a stored result has them. Left out when two `Params` are compared."""

    values: dict[str, Any] | None = field(default=None, compare=False)


class Params(Section):
    """The settings of a run. Get them from `load_params`; docs/parameters.md explains each."""

    precision: Literal["auto"] | Precision = "auto"
    dataset: FolderName | None = None
    instruction: InstructionParams = InstructionParams()
    scene: SceneParams = SceneParams()
    count: CountParams = CountParams()
    learn: LearnParams = LearnParams()
    propose: ProposeParams = ProposeParams()
    embed: EmbedParams = EmbedParams()
    match: MatchParams = MatchParams()
    baseline: BaselineParams = BaselineParams()
    layers: LayerParams = LayerParams()
    evaluate: EvaluateParams = EvaluateParams()
    zones: ZoneParams = ZoneParams()
    alerts: AlertParams = AlertParams()
    qa: QAParams = QAParams()
    source: SourceParams = SourceParams()
    ask: AskParams = AskParams()
    describe: DescribeParams = DescribeParams()
    curate: CurateParams = CurateParams()
    answer: AnswerParams = AnswerParams()
    judge: JudgeParams = JudgeParams()
    score: ScoreParams = ScoreParams()

    _record: _Record = PrivateAttr(default=_Record())

    @property
    def learns(self) -> bool:
        """Whether the method is ours, which learns a finder. The others prompt a grid."""
        return self.baseline.method is None and self.match.scoring == "softmax"

    @property
    def describes(self) -> bool:
        """Whether a chat model writes the description track."""
        is_wanted = "descriptions" in self.qa.tracks and not self.qa.is_fixed
        return is_wanted and self.describe.model is not None

    @property
    def from_labels(self) -> tuple[str, ...]:
        """The tracks that the labels give."""
        return tuple(track for track in self.qa.tracks if track == "labels" or not self.describes)

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        """Open a stored result's settings, whichever release wrote them.

        A setting that is unknown or invalid today reads as its default, but stays in `as_record`.
        """
        stored = deepcopy(dict(record))
        params = cls.from_valid_part(stored)
        params._record = _Record(stored)
        return params

    def as_record(self) -> dict[str, Any]:
        """Return the settings to store with a result: after `of_record`, that record unchanged."""
        if self._record.values is not None:
            return deepcopy(self._record.values)
        return self.model_dump(exclude={*PROJECT_SECTIONS, "evaluate", *QA_SECTIONS})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """An updated copy describes a new run, so it forgets the stored record."""
        copied = super().model_copy(update=update, deep=deep)
        if update:
            copied._record = _Record()
        return copied


def load_params(
    profile: str | None = None,
    *,
    method: str | None = None,
    photo: bool = False,
    file: str | PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
) -> Params:
    """Start from the defaults, then apply `file`, `profile`, `method`, `photo` and `overrides`.

    Each sets the keys that it names, and no others. `overrides` has dotted keys, as in
    `{"propose.points_per_side": 16}`.
    """
    presets = read_packaged_yaml("params/presets.yaml")
    layers: list[Mapping[str, Any]] = []
    if file is not None:
        # Checked alone, so that an error names the file.
        layers.append(_validated(read_yaml(Path(file)) or {}, str(file)).model_dump())
    if profile is not None:
        layers.append(_preset(presets, "profile", profile))
    if method is not None:
        layers.append(_preset(presets, "method", method))
    if photo:
        layers.append(presets["photo"])
    for key, value in (overrides or {}).items():
        section, _, name = key.partition(".")
        layers.append({section: {name: value} if name else value})
    params = _validated(_merged(layers), "parameters")
    if method == "default" and file is not None and layers[0]["propose"]["exact"]:
        logger.warning(
            "%s sets propose.exact, as the paper's method does, and the default method keeps all "
            "of a file's settings; to undo the paper's, delete them from the file",
            file,
        )
    return params


def save_params(params: Params, path: Path) -> None:
    with replacing(path) as partial:
        YAML().dump(params.model_dump(mode="json"), partial)


def _preset(presets: dict[str, Any], kind: str, name: str) -> Any:
    if name not in presets[kind]:
        raise InputError(f"there is no {kind} {name!r}; choose from {', '.join(presets[kind])}")
    return presets[kind][name]


def _merged(layers: list[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge the layers section by section. For each key, the last layer that has it wins."""
    values: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both_sections = isinstance(value, dict) and isinstance(values.get(name), dict)
            values[name] = values[name] | value if both_sections else value
    return values


def _validated(values: object, source: str) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        remedy = "`skytally params` lists the valid settings"
        if error.errors()[0]["type"] == "extra_forbidden":
            remedy += ", and CHANGELOG.md those that were renamed or removed"
        raise InputError(f"{source}: {describe_invalid(error)}; {remedy}") from error
