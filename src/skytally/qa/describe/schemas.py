"""The shape of each step's reply, within what OpenAI's strict mode accepts.

Every text and list is bounded, since a small model that is held to a schema may never end one.
"""

from typing import Any

from skytally.params.qa import DescribeParams

Schema = dict[str, Any]

QUESTION_TYPES = ("spatial", "object", "feature")
RELATIONS = (
    *("above", "below", "left of", "right of", "next to", "near", "inside", "on", "along"),
    *("surrounds", "crosses"),
)

_SENTENCE = {"type": "string", "pattern": r'^[^.?"\\\n]{3,300}\.$'}
_QUESTION = {"type": "string", "pattern": r'^[^.?"\\\n]{10,200}\?$'}
_NAME = {"type": "string", "pattern": r"^[a-z]{2,20}([ -][a-z]{2,20}){0,2}$"}


def caption_schema(params: DescribeParams) -> Schema:
    return _object(overview=_SENTENCE, parts=_list(_SENTENCE, 1, params.max_parts))


def structure_schema(params: DescribeParams) -> Schema:
    relation = _object(
        object1=_NAME, relation={"type": "string", "enum": list(RELATIONS)}, object2=_NAME
    )
    return _object(
        tags=_list(_NAME, 1, params.max_tags), relations=_list(relation, 0, params.max_relations)
    )


def questions_schema(params: DescribeParams) -> Schema:
    pairs = _list(_object(question=_QUESTION, answer=_SENTENCE), 1, params.questions_per_type)
    return _object(**dict.fromkeys(QUESTION_TYPES, pairs))


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(item: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}
