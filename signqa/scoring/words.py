"""How much of a transcript a reader found, in any order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from signqa.scoring.tokens import word_tokens


@dataclass(frozen=True, slots=True)
class WordScores:
    """In percent, over all words. Where transcripts omit text, precision is a lower bound."""

    recall: float
    precision: float


def score_words(gold: Sequence[Sequence[str]], read: Sequence[Sequence[str]]) -> WordScores:
    """Each argument has one list of line texts per photo. A word counts only on its own photo."""
    wanted, found = [_bag(lines) for lines in gold], [_bag(lines) for lines in read]
    matched = sum((own & other).total() for own, other in zip(wanted, found, strict=True))
    return WordScores(_percent(matched, wanted), _percent(matched, found))


def _bag(lines: Sequence[str]) -> Counter[str]:
    return Counter(word for line in lines for word in word_tokens(line))


def _percent(matched: int, bags: Sequence[Counter[str]]) -> float:
    return 100 * matched / max(sum(bag.total() for bag in bags), 1)
