"""Turns the model's scores into an answer: its kind, and the words that it points at."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from signqa.answering.calibration import Calibration, Group
from signqa.answering.context import Context
from signqa.answering.inputs import Window
from signqa.answering.prediction import Evidence, Prediction
from signqa.backends.graph import Array
from signqa.language.colours import PALETTE, UNSEEN

COLOUR_KINDS = ("text_colour", "background_colour")  # in the order of `Context.colours`
KINDS = ("span", "null", "yes", "no", *COLOUR_KINDS, *"123456789")
YES_NO = {"yes": "có", "no": "không"}
_MAX_RIVALS = 8
_RIVAL_SHARE = 0.1  # of the likeliest span's probability


@dataclass(frozen=True)
class Scores:
    """Probabilities for one window: of each kind, and of each span by its two positions."""

    window: Window
    kinds: Array
    spans: Array


@dataclass(frozen=True)
class Found:
    """`confidence` is the model's own. `lines` are the numbers of the evidence."""

    group: Group
    answer: str | None
    confidence: float
    lines: range = range(0)


def decode(context: Context, windows: list[Scores], calibration: Calibration) -> Prediction:
    found = find(context, windows)
    evidence = tuple(Evidence(context.lines[n].text, context.lines[n].box) for n in found.lines)
    return Prediction(found.answer, calibration.apply(found.group, found.confidence), evidence)


def find(context: Context, windows: list[Scores]) -> Found:
    """The best answer in any window. One that finds something overrules those that do not."""
    if not (context.words and windows):
        return Found("null", None, 1.0)
    found = [_find_in_window(context, scores) for scores in windows]
    return max(found, key=lambda f: (f.answer is not None, f.answer != YES_NO["no"], f.confidence))


def _find_in_window(context: Context, scores: Scores) -> Found:
    kind, confidence = KINDS[scores.kinds.argmax()], float(scores.kinds.max())
    if kind == "null":
        return Found("null", None, confidence)
    if kind == "no":  # usually rests on what is absent
        return Found("choice", YES_NO[kind], confidence)
    covers = scores.window.covers
    own = slice(scores.window.offset, scores.window.offset + len(covers))
    spans = scores.spans[own, own]
    if kind in COLOUR_KINDS:
        if (context.lines[0].text_colour, context.lines[0].background_colour) == UNSEEN:
            return Found("null", None, confidence)
        key, share, line = _vote_on_colour(context, covers, spans.sum(1), kind)
        return Found("colour", f"màu {PALETTE[key][0]}", confidence * share, range(line, line + 1))
    first, last, share = _safest_span(context, covers, spans)
    lines = range(context.words[first].line, context.words[last].line + 1)
    if kind != "span":
        return Found("choice", YES_NO.get(kind, kind), confidence, lines)
    answer = context.quote(first, last)
    # The words must be the right ones, and each of their letters must have been read right.
    legible = fmean(context.lines[n].confidence for n in lines) ** len(answer)
    return Found("span", answer, confidence * share * legible, lines)


def _vote_on_colour(
    context: Context, covers: range, firsts: Array, kind: str
) -> tuple[str, float, int]:
    """A colour, its probability and its likeliest line. Lines of one colour vote together."""
    keys = [context.colours[context.words[i].line][COLOUR_KINDS.index(kind)] for i in covers]
    votes = {key: firsts * (np.array(keys) == key) for key in sorted(set(keys))}
    key = max(votes, key=lambda key: votes[key].sum())
    return key, float(votes[key].sum()), context.words[covers[votes[key].argmax()]].line


def _safest_span(context: Context, covers: range, spans: Array) -> tuple[int, int, float]:
    """The first and last word of the span that best agrees with its rivals, and its probability.

    Signs repeat themselves, so spans with the same words count as one.
    """
    chances = spans.ravel()
    places = np.flatnonzero(chances >= _RIVAL_SHARE * chances.max())
    rivals = []
    for place in places[np.argsort(-chances[places], kind="stable")[:_MAX_RIVALS]].tolist():
        first, last = (covers[index] for index in divmod(place, len(covers)))
        texts = (word.text for word in context.words[first : last + 1] if word.text.isalnum())
        rivals.append((first, last, float(chances[place]), Counter(texts)))

    def agreement(words: Counter[str]) -> float:
        """The expected F1, plus the chance of an exact match."""
        return sum(
            chance * 2 * (words & other).total() / (words.total() + other.total() or 1)
            + chance * (words == other)
            for _, _, chance, other in rivals
        )

    first, last, _, words = max(rivals, key=lambda rival: agreement(rival[3]))
    return first, last, sum(chance for _, _, chance, other in rivals if other == words)
