"""Everything that changes a result, in one section per stage."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from ruamel.yaml import YAML

from skytally.core.errors import InputError
from skytally.core.files import describe_invalid, read_packaged_yaml, read_yaml, replacing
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
    LATER_PROPOSE_SETTINGS,
    BaselineParams,
    CountParams,
    EmbedParams,
    EvaluateParams,
    InstructionParams,
    MatchParams,
    ProposeParams,
    SceneParams,
)
from skytally.params.section import Section

PROFILES = ("laptop", "fast", "gpu", "paper")
METHODS = ("default", "paper")
QA_SECTIONS = ("qa", "source", "ask", "describe", "curate", "answer", "judge", "score")

Precision = Literal["fp32", "bf16", "int8"]


class Params(Section):
    """The settings of a run. Get them from `load_params`; docs/parameters.md explains each."""

    precision: Literal["auto"] | Precision = "auto"
    instruction: InstructionParams = InstructionParams()
    scene: SceneParams = SceneParams()
    count: CountParams = CountParams()
    propose: ProposeParams = ProposeParams()
    embed: EmbedParams = EmbedParams()
    match: MatchParams = MatchParams()
    baseline: BaselineParams = BaselineParams()
    evaluate: EvaluateParams = EvaluateParams()
    qa: QAParams = QAParams()
    source: SourceParams = SourceParams()
    ask: AskParams = AskParams()
    describe: DescribeParams = DescribeParams()
    curate: CurateParams = CurateParams()
    answer: AnswerParams = AnswerParams()
    judge: JudgeParams = JudgeParams()
    score: ScoreParams = ScoreParams()

    def as_record(self) -> dict[str, Any]:
        """The settings that a result is stored with."""
        return self.model_dump(exclude={"instruction", "evaluate", *QA_SECTIONS})

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Params":
        return cls.model_validate(record)


def load_params(
    profile: str | None = None,
    *,
    method: str | None = None,
    photo: bool = False,
    file: str | PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
) -> Params:
    """Start from the defaults, then apply `file`, `profile`, `method`, `photo` and `overrides`.

    `overrides` has dotted keys, as in `{"propose.points_per_side": 16}`.
    """
    presets = read_packaged_yaml("params/presets.yaml")
    values: dict[str, Any] = {}
    written: dict[str, Any] = {}
    if file is not None:
        read = _validated(read_yaml(Path(file)) or {}, str(file))
        values, written = read.model_dump(), read.propose.model_dump(exclude_unset=True)
    was_fast = _holds(values.get("propose", {}), presets["haste"]["propose"])
    if was_fast and profile is not None:
        _merge(values, _defaults_of(presets["haste"], Params().model_dump()))
    if method is not None:
        _merge(values, _defaults_of(presets["method"]["paper"], Params().model_dump()))
    if profile is not None:
        _merge(values, _preset(presets, "profile", profile))
    is_fast = was_fast if profile is None else profile == "fast"
    if is_fast and not values["propose"].get("exact"):  # the paper's method stays whole
        _merge(values, presets["haste"])
        if profile is None and method is None:
            _merge(values, {"propose": written})
    if method is not None:
        _merge(values, _preset(presets, "method", method))
    if photo:
        _merge(values, presets["photo"])
    changes: dict[str, Any] = {}
    for key, value in (overrides or {}).items():
        section, _, name = key.partition(".")
        _merge(changes, {section: {name: value} if name else value})
    if "propose" in changes:
        changes["propose"] = ProposeParams.with_implied(changes["propose"])
    _merge(values, changes)
    return _validated(values, "parameters")


def scene_params(params: Params) -> SceneParams:
    """A baseline sees each image whole."""
    return params.scene.untiled if params.baseline.method else params.scene


def save_params(params: Params, path: Path) -> None:
    with replacing(path) as partial:
        YAML().dump(params.model_dump(mode="json"), partial)


def _preset(presets: dict[str, Any], kind: str, name: str) -> Any:
    if name not in presets[kind]:
        raise InputError(f"there is no {kind} {name!r}; choose from {', '.join(presets[kind])}")
    return presets[kind][name]


def _defaults_of(changes: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that undo these, so that a file of the paper's method can be taken back."""
    return {
        key: _defaults_of(change, defaults[key]) if isinstance(change, dict) else defaults[key]
        for key, change in changes.items()
    }


def _holds(propose: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
    return all(propose.get(key) == changes[key] for key in changes.keys() - LATER_PROPOSE_SETTINGS)


def _merge(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, change in changes.items():
        both_sections = isinstance(change, dict) and isinstance(values.get(key), dict)
        values[key] = values[key] | change if both_sections else change


def _validated(values: object, source: str) -> Params:
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        raise InputError(
            f"{source}: {describe_invalid(error)}; `skytally params` lists the valid settings"
        ) from error
