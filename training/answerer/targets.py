"""Finds where a written answer lies among the words of a reading that may be misread."""

from dataclasses import dataclass

from rapidfuzz import fuzz

from signqa.answering.context import Context
from signqa.answering.decoding import COLOUR_KINDS, KINDS, YES_NO
from signqa.language.colours import PALETTE
from signqa.text import canonical, strip_marks
from training.labelled import LabelledQuestion
from training.signs.question import Question

_MIN_SIMILARITY = 68
# An accepted answer that was read much worse than another is not worth pointing at.
_SIMILARITY_RANGE = 8

Span = tuple[int, int]


@dataclass(frozen=True)
class Target:
    """One right output. No span means that any will do."""

    kind: str
    span: Span | None = None


def find_spans(context: Context, answers: list[str]) -> list[Span]:
    """The first and last word of the closest stretches to each answer."""
    found = [_closest(context, answer) for answer in answers]
    least = max([_MIN_SIMILARITY, *(score - _SIMILARITY_RANGE for score, _ in found)])
    return sorted({span for score, spans in found if score >= least for span in spans})


def _closest(context: Context, answer: str) -> tuple[float, list[Span]]:
    answer = strip_marks(canonical(answer))
    wanted = "".join(filter(str.isalnum, answer))
    bare = [word.bare if word.bare.isalnum() else "" for word in context.words]
    best, spans = 1.0, list[Span]()
    for first in (i for i, word in enumerate(bare) if word):
        text = ""
        for last in range(first, len(bare)):
            text += bare[last]
            if len(text) > 1.4 * len(wanted):
                break
            if bare[last] and (score := fuzz.ratio(text, wanted, score_cutoff=best)):
                best, spans = score, [*(spans if score == best else []), (first, last)]

    def belongs(index: int, mark: str) -> bool:
        """Punctuation such as the sign in `30%` is part of the answer."""
        return 0 <= index < len(bare) and not bare[index] and context.words[index].bare == mark

    return best, [(a - belongs(a - 1, answer[0]), b + belongs(b + 1, answer[-1])) for a, b in spans]


def generated_targets(context: Context, question: Question) -> list[Target]:
    """Empty if the answer was lost."""
    if not question.spans:
        return [Target(question.kind)]
    return [Target(question.kind, span) for span in find_spans(context, list(question.spans))]


def labelled_targets(context: Context, question: LabelledQuestion, coloured: bool) -> list[Target]:
    """Empty if the reading does not hold the answer. A transcript is not `coloured`."""
    answers = [canonical(answer) for answer in question.answers]
    if not answers:
        return [Target("null")]
    if question.type == "colour":
        return _colour_targets(context, answers) if coloured else []
    if kinds := [kind for kind, word in YES_NO.items() if word == answers[0]]:
        return [Target(kinds[0])]
    if question.type == "count" and (counts := [answer for answer in answers if answer in KINDS]):
        return [Target(counts[0])]
    return [Target("span", span) for span in find_spans(context, answers)]


def _colour_targets(context: Context, answers: list[str]) -> list[Target]:
    """The label does not say which line is meant, so any of the right colour counts."""
    ends = {word.line: index for index, word in enumerate(context.words)}
    return [
        Target(kind, (index, ends[word.line]))
        for index, word in enumerate(context.words)
        for kind, key in zip(COLOUR_KINDS, context.colours[word.line], strict=True)
        if word.start == 0 and f"màu {PALETTE[key][0]}" in answers
    ]
