"""The majority vote among agents, and the lines that bear an answer out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from featurestore.records import Line
from signqa.answering.prediction import Evidence
from signqa.scoring.tokens import answer_tokens
from signqa.text import normalise, strip_marks

_NUMBERS = ("một", "hai", "ba", "bốn", "năm", "sáu", "bảy", "tám", "chín", "mười")
_DIGITS = {answer_tokens(word)[0]: str(number) for number, word in enumerate(_NUMBERS, 1)}
_COLOUR = answer_tokens("màu")


@dataclass(frozen=True, slots=True)
class Ballot:
    """None is a vote that the photo does not say. `counted` has the objects behind a count."""

    answer: str | None
    counted: tuple[Evidence, ...] = ()


def normal_form(answer: str) -> str:
    """As exact match sees it. Also `hai` is `2`, and `màu đỏ` is `đỏ`."""
    tokens = answer_tokens(normalise(answer))
    if len(tokens) > 1 and tokens[:1] == _COLOUR:
        del tokens[0]
    joined = "".join(tokens)
    return _DIGITS.get(joined, joined) or answer


def tally(ballots: Sequence[Ballot]) -> tuple[Ballot, int]:
    """The winner and its votes. In a tie an answer beats none, and then the earlier one wins."""
    camps = defaultdict(list)
    for ballot in ballots:
        camps[ballot.answer and normal_form(ballot.answer)].append(ballot)
    largest = max(camps.values(), key=lambda camp: (len(camp), camp[0].answer is not None))
    return max(largest, key=lambda ballot: bool(ballot.counted)), len(largest)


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
