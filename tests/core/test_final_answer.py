import pytest

from skytally.core.final_answer import final_answer


@pytest.mark.parametrize(
    "reply",
    [
        " 3\n",
        "<think>4?</think>3",
        "4?</think>3",
        "<THINKING>4</THINKING><reflection>5</reflection>3",
        "◁think▷4◁/think▷3",
        "[THINK]4[/THINK]3",
        "<seed:think>4</seed:think>3",
        "<|begin_of_thought|>4<|end_of_thought|><|begin_of_solution|>3<|end_of_solution|>",
        "<|START_THINKING|>4<|END_THINKING|><|START_RESPONSE|>3<|END_RESPONSE|>",
        "<|channel|>analysis<|message|>4<|end|><|channel|>final<|message|>3<|return|>",
        "<REASONING>4</REASONING><CONCLUSION>3</CONCLUSION>",
        "Not 4. <answer>3</answer> Bye.",
        "Not 4. <answer>3",
        "<answer>Not 4, but <|begin_of_box|>3<|end_of_box|>.</answer>",
        "<answer>3</answer><answer> 3 </answer>",
        r"Not 4, but $\boxed{\text{3}}$.",
        "3<|im_end|>",
    ],
)
def test_the_answer_is_found(reply):
    assert final_answer(reply) == "3"


@pytest.mark.parametrize(
    "reply", ["", "<think>3, or", "<think>3</think>", "<think>3</think>So <think>wait", "[THINK]3"]
)
def test_a_reply_that_ends_in_its_reasoning_has_none(reply):
    assert final_answer(reply) == ""


@pytest.mark.parametrize(
    ("reply", "text"),
    [(r"\boxed{5} ships, \boxed{7} cars", "5 ships, 7 cars"), ("3 < 4 > {2}", "3 < 4 > {2}")],
)
def test_marks_that_differ_single_out_nothing(reply, text):
    assert final_answer(reply) == text
