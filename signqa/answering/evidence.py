"""Evidence for a text that a model wrote, rather than picked from the lines."""

from collections.abc import Iterable, Sequence

from featurestore.records import Line
from signqa.answering.prediction import Evidence
from signqa.scoring.tokens import answer_tokens
from signqa.text import strip_marks


def boxed(text: str, sides: Iterable[float]) -> Evidence:
    """`sides` are the left, top, right and bottom, in pixels."""
    left, top, right, bottom = map(round, sides)
    return Evidence(text, ((left, top), (right, top), (right, bottom), (left, bottom)))


def quoted_lines(answer: str, lines: Sequence[Line]) -> tuple[Evidence, ...]:
    """The first line that holds the answer, or else those that the answer holds."""
    said = _bare(answer)
    read = [(line, text) for line in lines if (text := _bare(line.text)).strip()]
    # A word as short as "có" or "2" is on many signs by chance.
    holding = [line for line, text in read if text == said or (len(said) > 7 and said in text)]
    held = [line for line, text in read if len(text) > 4 and text in said]
    return tuple(Evidence(line.text, line.box) for line in holding[:1] or held)


def _bare(text: str) -> str:
    """Marks are what a reader gets wrong most. The spaces keep a match to whole words."""
    return f" {' '.join(answer_tokens(strip_marks(text)))} "
