"""What counts as a question."""

import re

from signqa.errors import BadQuestion
from signqa.text import normalise

MAX_QUESTION_LENGTH = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")


def check_question(question: str) -> str:
    """The question in normal form. Raises `BadQuestion`."""
    if len(question) > MAX_QUESTION_LENGTH:
        raise BadQuestion(f"the question is longer than {MAX_QUESTION_LENGTH} characters")
    if _SURROGATE.search(question):
        raise BadQuestion("the question is not valid Unicode text")
    if not (normal := normalise(question)):
        raise BadQuestion("the question is empty")
    return normal
