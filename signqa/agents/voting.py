"""The majority vote among agents."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from signqa.answering.prediction import Evidence
from signqa.scoring.tokens import answer_tokens
from signqa.text import normalise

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
