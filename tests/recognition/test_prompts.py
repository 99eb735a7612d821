import json
import re

import pytest

from skytally import load_params
from skytally.models.protocols import Reply
from skytally.params.recognition import CountParams
from skytally.recognition.instruction import Instruction
from skytally.recognition.prompts import build_prompt, reply_schema
from skytally.recognition.replies import read_counts

FIELDS = ["Persona", "Task", "Instructions", "Output format", "Examples"]
RULE = 'Skip "small" ones {like these}.'
SETTINGS = [
    ({"classes": "ship,pier"}, "ship, pier"),
    ({"subclass": "sports field"}, "sports field"),
    ({"text": "could store fuel"}, "could store fuel"),
    ({"everything": True}, "every kind"),
]


@pytest.mark.parametrize(("asked", "words"), SETTINGS)
def test_both_formats_have_the_five_fields_and_the_users_words(asked, words):
    instruction = Instruction.of(**asked, rules=[RULE])
    as_json = build_prompt(instruction, CountParams())
    markdown = build_prompt(instruction, CountParams(prompt_format="markdown"))

    assert list(json.loads(as_json)) == re.findall("^## (.*)", markdown, re.M) == FIELDS
    assert json.loads(as_json)["Instructions"][-1] == RULE
    assert f"- {RULE}" in markdown
    assert words in as_json
    assert words in markdown


@pytest.mark.parametrize(("asked", "_"), SETTINGS)
def test_the_examples_are_answers_that_the_schema_and_the_reader_accept(asked, _):
    instruction = Instruction.of(**asked)
    for example in json.loads(build_prompt(instruction, CountParams()))["Examples"]:
        assert list(example) == reply_schema(instruction, CountParams())["required"]
        counts = read_counts(Reply(json.dumps(example)), instruction.categories, 100)
        assert tuple(counts) == instruction.categories


def test_a_prompt_file_goes_as_written():
    instruction = Instruction("prompt-file", text='{"Task": "broken JSON" "too"}', rules=(RULE,))
    assert (
        build_prompt(instruction, CountParams())
        == f"{instruction.text}\n\nFurther rules:\n- {RULE}"
    )


def test_a_set_prompt_gets_the_classes_and_the_rules():
    instruction = Instruction.of(classes="ship,pier", rules=[RULE])
    prompt = build_prompt(instruction, CountParams(prompt='Count {classes} as {"name": n}.'))
    assert prompt == f'Count ship, pier as {{"name": n}}.\n\nFurther rules:\n- {RULE}'


def test_a_photograph_is_not_called_a_satellite_image():
    assert "satellite" not in build_prompt(Instruction("open-ended"), load_params(photo=True).count)
