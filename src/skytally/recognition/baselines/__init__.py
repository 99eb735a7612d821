"""Other ways to find objects, each of which can take the place of the matching."""

from collections.abc import Sequence
from pathlib import Path

from skytally.cache import ItemCache
from skytally.core.errors import InputError
from skytally.models.backends import Models
from skytally.params import Params
from skytally.recognition.baselines.detectors import ClassDetector, NamedDetector
from skytally.recognition.baselines.lae_label import LaeLabel
from skytally.recognition.baselines.results import Results
from skytally.recognition.baselines.threshold import Threshold
from skytally.recognition.baselines.vlm_boxes import VlmBoxes
from skytally.recognition.instruction import Instruction
from skytally.recognition.values import Baseline

_WITH_LANGUAGE_MODEL = "or use a baseline with a language model, such as named-detector"


def choose_baseline(
    params: Params,
    instruction: Instruction,
    images: Sequence[str],
    models: Models,
    cache: ItemCache,
) -> Baseline | None:
    """The baseline that the settings ask for, if any. Refuses at once what it can't follow."""
    baseline = params.baseline
    if baseline.method is None:
        return None
    check_baseline(params, instruction)
    path = Path(baseline.path or "")
    match baseline.method:
        case "threshold":
            return Threshold(params, instruction, models, cache)
        case "detector":
            return ClassDetector(params, instruction, models, cache)
        case "named-detector":
            return NamedDetector(params, models, cache)
        case "vlm-boxes":
            return VlmBoxes(params, instruction, models.counter, cache)
        case "lae-label":
            return LaeLabel(params, instruction, models.counter, cache)
        case "segmentation":
            from skytally.recognition.baselines.segmentation import Segmentation  # imports rasterio

            return Segmentation(path, instruction, images)
        case "results":
            return Results(path, baseline.ids, instruction, images)


def check_baseline(params: Params, instruction: Instruction) -> None:
    if problem := _problem(params, instruction):
        raise InputError(f"the {params.baseline.method} baseline {problem}")


def _problem(params: Params, instruction: Instruction) -> str | None:
    """What the chosen baseline can't follow, and the remedy."""
    baseline, setting = params.baseline, instruction.setting
    if instruction.rules and not baseline.follows_rules:
        return f"can't follow a rule; leave the rules out, {_WITH_LANGUAGE_MODEL}"
    if baseline.method == "threshold" and setting in ("free-text", "prompt-file"):
        return f"can't read free text or a prompt; name the classes, {_WITH_LANGUAGE_MODEL}"
    if baseline.method == "detector" and setting != "open-vocabulary":
        return f"finds only the classes that it is given; name them, {_WITH_LANGUAGE_MODEL}"
    if baseline.method in ("vlm-boxes", "lae-label"):
        if setting == "prompt-file":
            return "has its own prompt; give the file's wishes as an instruction or as rules"
        if not params.count.is_language_model:
            return "needs a language model; set count.counter=openai|local with count.model=NAME"
    if baseline.method in ("segmentation", "results") and not baseline.path:
        return "reads another program's output; set baseline.path to it"
    return None
