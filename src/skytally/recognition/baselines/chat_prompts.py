"""The prompts and schemas of the two baselines in which a language model does the finding."""

from typing import Any

from skytally.params import Params
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import closed_object, five_fields


def boxes_prompt(instruction: Instruction, params: Params, extent_wh: tuple[int, int]) -> str:
    unit = "pixels" if params.baseline.coordinates == "pixels" else "thousandths of its sides"
    return five_fields(
        params.count,
        persona=f"You are an analyst who marks the objects in any {params.count.subject}.",
        task=f"Draw a tight box around each {_wanted(instruction)}",
        instructions=[
            _naming(instruction),
            "Give each object one box of its own. If nothing qualifies, the list is empty.",
            f"Measure the image in {unit}: its top left corner is (0, 0), and its bottom right "
            f"corner is {extent_wh}.",
            *instruction.rules,
        ],
        output_format="One JSON object and no other text. Its list `objects` has the `label` and "
        "the `bbox_2d` of each object. That is four whole numbers: left, top, right, bottom.",
        # Small models copy any box that an example gives them.
        examples=[{"objects": []}],
    )


def boxes_schema(instruction: Instruction, extent_wh: tuple[int, int]) -> dict[str, Any]:
    """The bound is loose, so that a box in other units shows as one and is not forced inside."""
    number = {"type": "integer", "minimum": 0, "maximum": 100 * max(extent_wh)}
    box = {"type": "array", "items": number, "minItems": 4, "maxItems": 4}
    entry = closed_object({"label": _label_schema(instruction), "bbox_2d": box})
    return closed_object({"objects": {"type": "array", "items": entry}})


def crop_prompt(instruction: Instruction, params: CountParams) -> str:
    return five_fields(
        params,
        persona=f"You are an analyst who names the objects in any {params.subject}.",
        task="This is a small piece of a larger image, cut around one thing. Name that thing if "
        f"it is a clearly visible {_wanted(instruction)}",
        instructions=[
            _naming(instruction),
            "Judge the thing in the middle, and not what lies around it.",
            "If you don't recognise it, or it does not qualify, the label is null.",
            *instruction.rules,
        ],
        output_format="One JSON object and no other text. Its only key is `label`.",
        examples=[{"label": None}],
    )


def crop_schema(instruction: Instruction) -> dict[str, Any]:
    return closed_object({"label": {"anyOf": [_label_schema(instruction), {"type": "null"}]}})


def _wanted(instruction: Instruction) -> str:
    return {
        "open-vocabulary": f"object of these classes: {', '.join(instruction.categories)}.",
        "open-ended": "object, whatever its kind.",
        "open-subclass": f"object that is a kind of {instruction.text}.",
        "free-text": f"object that fits this request: {instruction.text}",
    }[instruction.setting]


def _naming(instruction: Instruction) -> str:
    if instruction.categories:
        return "A label is one of the classes, spelled as it is here."
    return "A label is a short, specific noun in the singular."


def _label_schema(instruction: Instruction) -> dict[str, Any]:
    classes = {"enum": list(instruction.categories)} if instruction.categories else {}
    return {"type": "string", **classes}
