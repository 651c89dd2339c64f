"""Turns the model's scores into an answer: its kind, and the words that it points at."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from signqa.answering.context import Context
from signqa.answering.inputs import Window
from signqa.answering.prediction import Evidence, Prediction
from signqa.colours import PALETTE
from signqa.graph import Array

COLOUR_KINDS = ("text_colour", "background_colour")  # in the order of `Context.colours`
KINDS = ("span", "null", "yes", "no", *COLOUR_KINDS, *"123456789")
YES_NO = {"yes": "có", "no": "không"}
_WORD_COST, _LINE_COST = 0.07, 0.3


@dataclass(frozen=True)
class Scores:
    """Probabilities for one window: of each kind, and of each position as first and last word."""

    window: Window
    kinds: Array
    first: Array
    last: Array


def decode(context: Context, windows: list[Scores]) -> Prediction:
    """The best answer in any window. One that finds something overrules those that do not."""
    if not context.words:
        return Prediction(None, 1.0, ())
    found = [_decode_window(context, scores) for scores in windows]
    return max(found, key=lambda p: (p.answer is not None, p.answer != YES_NO["no"], p.confidence))


def _best_span(firsts: Array, lasts: Array, lines: list[int]) -> tuple[int, int]:
    """The ends are scored apart, so length has a cost, or they could come from two answers."""
    costs = _WORD_COST * np.arange(len(lines)) + _LINE_COST * np.array(lines)
    spans = np.triu(np.outer(firsts, lasts) * np.exp(-np.abs(costs[:, None] - costs)))
    return divmod(int(spans.argmax()), len(lines))


def _decode_window(context: Context, scores: Scores) -> Prediction:
    kind, confidence = KINDS[scores.kinds.argmax()], float(scores.kinds.max())
    if kind == "null":
        return Prediction(None, confidence, ())
    covers, offset = scores.window.covers, scores.window.offset
    firsts, lasts = (p[offset : offset + len(covers)] for p in (scores.first, scores.last))
    start, end = _best_span(firsts, lasts, [context.words[i].line for i in covers])
    first, last = covers[start], covers[end]
    lines = range(context.words[first].line, context.words[last].line + 1)
    if kind == "span":
        answer = context.quote(first, last)
        # The words must be the right ones, and each of their letters must have been read right.
        legible = fmean(context.lines[n].confidence for n in lines) ** len(answer)
        confidence *= float(firsts[start] * lasts[end]) * legible
    elif kind in COLOUR_KINDS:
        # Lines of one colour vote together: which of them is meant does not matter.
        keys = [context.colours[context.words[i].line][COLOUR_KINDS.index(kind)] for i in covers]
        votes = {key: firsts * (np.array(keys) == key) for key in sorted(set(keys))}
        key = max(votes, key=lambda key: votes[key].sum())
        line = context.words[covers[votes[key].argmax()]].line
        answer, confidence = f"màu {PALETTE[key][0]}", confidence * float(votes[key].sum())
        lines = range(line, line + 1)
    else:
        answer = YES_NO.get(kind, kind)
        if kind == "no":  # usually rests on what is absent
            lines = range(0)
    evidence = tuple(Evidence(context.lines[n].text, context.lines[n].box) for n in lines)
    return Prediction(answer, min(confidence, 1.0), evidence)
