import pytest

from skytally.qa.text import is_error_text


@pytest.mark.parametrize(
    "text",
    [
        "Error: Image file not found",
        "  [ERROR] no reply",
        "Error preparing image: unreadable",
        "An unexpected error occurred.",
        "torch.OutOfMemoryError: CUDA out of memory",
        "Traceback (most recent call last):",
        '{"error": {"code": 429}}',
        "429 Too Many Requests",
        "错误: 超时",
    ],
)
def test_error_messages(text):
    assert is_error_text(text)


@pytest.mark.parametrize(
    "text", ["", "404", "500 buildings", "None", "Errors aside, 3.", "Ten, give or take an error."]
)
def test_answers(text):
    assert not is_error_text(text)
