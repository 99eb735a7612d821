"""What each step asks. There are no examples, since small models copy them."""

from skytally.params.qa import DescribeParams
from skytally.qa.describe.replies import Structure
from skytally.qa.describe.schemas import RELATIONS

_JSON = "Reply with one JSON object and no other text."


def caption_prompt(params: DescribeParams) -> str:
    # Short, and a question: a small model answers longer orders by repeating them.
    return (
        "What does this aerial image show? Mention only what is visible, with amounts in words and "
        'no numbers. Reply in JSON: "overview" is one sentence on the whole scene, and "parts" has '
        f"up to {params.max_parts} sentences, each on what one part looks like and where it lies."
    )


def structure_prompt(caption: str, params: DescribeParams) -> str:
    return (
        f"Here is a description of an aerial image.\n\n{caption}\n\n"
        "List the things that it mentions, and how they lie to each other. Add nothing to it.\n"
        f'{_JSON} Its "tags" is a list of up to {params.max_tags} objects and kinds of land, each '
        'a noun of one to three words in lower case. Its "relations" is a list of up to '
        f'{params.max_relations} objects with the keys "object1", "relation" and "object2", and '
        "is empty if the description gives none. Both objects are tags, and the relation is one "
        f"of: {', '.join(RELATIONS)}."
    )


def questions_prompt(caption: str, structure: Structure, params: DescribeParams) -> str:
    layout = "; ".join(f"{r.object1} {r.relation} {r.object2}" for r in structure.relations)
    return (
        f"Here is a description of an aerial image.\n\n{caption}\n\n"
        f"Things in it: {', '.join(structure.tags)}.\n"
        f"How they lie: {layout or 'not stated'}.\n\n"
        "Write questions for someone who sees the image but not this text, each with its answer "
        "in one sentence. The text must settle every answer, and no question may give its answer "
        "away. Don't ask for numbers.\n"
        f'{_JSON} Its "spatial" asks where things are, its "object" asks what things are there, '
        'and its "feature" asks what the scene or a part of it is like. Each is a list of up to '
        f'{params.questions_per_type} objects with the keys "question" and "answer".'
    )
