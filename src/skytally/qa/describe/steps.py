"""One image through the description track: caption, then tags and relations, then questions."""

from collections.abc import Iterable

from skytally.core.picture import Picture
from skytally.params.qa import DescribeParams
from skytally.qa.asking import Asker
from skytally.qa.describe import prompts, schemas
from skytally.qa.describe.replies import Question, read_caption, read_questions, read_structure
from skytally.qa.records import ImageRecord, QAPair, question_id

CAPTION_QUESTION = "Describe this image in detail."


def described(
    record: ImageRecord, picture: Picture, asker: Asker, params: DescribeParams
) -> ImageRecord:
    """`record` with all that succeeded. A step builds on those before it, so a failure ends it."""
    caption = asker.ask(
        prompts.caption_prompt(params), read_caption, picture, schemas.caption_schema(params)
    )
    if caption.value is None:
        return record.model_copy(update={"error": f"no caption: {caption.error}"})
    asked = [Question("caption", CAPTION_QUESTION, caption.value)]
    record = _with_pairs(record, asked, params.model)

    prompt = prompts.structure_prompt(caption.value, params)
    structure = asker.ask(prompt, read_structure, schema=schemas.structure_schema(params))
    if structure.value is None:
        return record.model_copy(update={"error": f"no tags or questions: {structure.error}"})
    record = record.model_copy(update=structure.value._asdict())

    prompt = prompts.questions_prompt(caption.value, structure.value, params)
    questions = asker.ask(prompt, read_questions, schema=schemas.questions_schema(params))
    if questions.value is None:
        return record.model_copy(update={"error": f"no questions: {questions.error}"})
    return _with_pairs(record, [*asked, *questions.value], params.model)


def _with_pairs(record: ImageRecord, questions: Iterable[Question], model: str) -> ImageRecord:
    """A question that comes again is left out, since it would have the same id."""
    pairs: dict[str, QAPair] = {}
    for one in questions:
        key = question_id(record.id, one.question)
        pair = QAPair(question_id=key, **one._asdict(), source="description", worded_by=model)
        pairs.setdefault(key, pair)
    return record.model_copy(update={"vqa_pairs": tuple(pairs.values())})
