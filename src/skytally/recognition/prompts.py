"""Appendix C: an instruction as a prompt of five fields, and the schema of its answer."""

import json
from typing import Any

from skytally.models.protocols import Sampling
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction


def build_prompt(instruction: Instruction, params: CountParams) -> str:
    if instruction.setting == "prompt-file" or params.prompt:
        prompt, rules = instruction.text, [f"- {rule}" for rule in instruction.rules]
        if params.prompt and instruction.setting != "prompt-file":
            wanted = ", ".join(instruction.categories) or instruction.text or "all objects"
            prompt = params.prompt.replace("{classes}", wanted)
        return "\n".join([prompt, *(["", "Further rules:", *rules] if rules else [])])
    return five_fields(
        params,
        persona=f"You are an analyst who carefully counts the objects in any {params.subject}.",
        task=_task(instruction),
        instructions=[*_guidance(instruction), *instruction.rules],
        output_format=_output_format(instruction),
        examples=_examples(instruction),
    )


def five_fields(
    params: CountParams,
    *,
    persona: str,
    task: str,
    instructions: list[str],
    output_format: str,
    examples: list[dict[str, Any]],
) -> str:
    """A prompt in the format that the settings ask for."""
    fields: dict[str, Any] = {
        "Persona": persona,
        "Task": task,
        "Instructions": instructions,
        "Output format": output_format,
        "Examples": examples,
    }
    if params.prompt_format == "json":
        return json.dumps(fields, indent=2, ensure_ascii=False)
    return "\n\n".join(f"## {name}\n{_markdown(value)}" for name, value in fields.items())


def reply_schema(instruction: Instruction, params: CountParams) -> dict[str, Any]:
    """The bound on a count is loose, so that a runaway number shows as one and is not clipped."""
    count = {"type": "integer", "minimum": 0, "maximum": 100 * params.max_count}
    if instruction.categories:
        return closed_object(dict.fromkeys(instruction.categories, count))
    if instruction.setting == "prompt-file":
        return {"type": "object", "additionalProperties": count}
    # A list, because OpenAI's strict mode needs known keys, and small models invent poor ones.
    entry = closed_object({"name": {"type": "string"}, "count": count})
    return closed_object({"objects": {"type": "array", "items": entry}})


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def sampling_of(params: CountParams) -> Sampling:
    return Sampling(params.temperature, params.top_p, params.max_tokens, params.seed)


def _task(instruction: Instruction) -> str:
    return {
        "open-vocabulary": "Say how many objects of each listed class this image shows.",
        "open-ended": "Name every kind of object that this image shows, and count each kind.",
        "open-subclass": f"Name each kind of {instruction.text} that this image shows, "
        "and count each kind.",
        "free-text": "Name each kind of object in this image that fits the request, and count "
        f"each kind. The request: {instruction.text}",
    }[instruction.setting]


def _guidance(instruction: Instruction) -> list[str]:
    once = "Count each object once, and only if you can make it out."
    if instruction.categories:
        return [
            f"The classes: {', '.join(instruction.categories)}.",
            "Give every class, spelled as it is here, with 0 for one that is absent.",
            once,
        ]
    return [
        "Name each kind with a short, specific noun in the singular.",
        "Leave out kinds that are absent. If nothing qualifies, the list is empty.",
        once,
    ]


def _output_format(instruction: Instruction) -> str:
    shape = (
        "Each key is a class, and its value is the count."
        if instruction.categories
        else "Its list `objects` has the `name` and the `count` of each kind."
    )
    return f"One JSON object and no other text. {shape} Counts are whole numbers."


def _examples(instruction: Instruction) -> list[dict[str, Any]]:
    if not instruction.categories:
        # Small models copy any name that an example gives them.
        return [{"objects": []}]
    zeros = dict.fromkeys(instruction.categories, 0)
    return [zeros | {instruction.categories[0]: 7}, zeros]


def _markdown(value: str | list[Any]) -> str:
    if isinstance(value, str):
        return value
    items = (v if isinstance(v, str) else f"`{json.dumps(v, ensure_ascii=False)}`" for v in value)
    return "\n".join(f"- {item}" for item in items)
