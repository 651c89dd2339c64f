"""Questions that suit any sign: about its colours and where its lines are."""

import random
from collections.abc import Sequence

from training.signs.phrasing import colour_name, only_once, phrase, pointers
from training.signs.question import Question
from training.signs.scene import Sign, plain
from training.signs.slots import draw


def generic_question(rng: random.Random, signs: Sequence[Sign]) -> Question | None:
    """A random question, or None if the one drawn has no single right answer here."""
    sign, intent = rng.choice(signs), draw(rng, "generic_intent")
    lines = sign.lines
    index = rng.randrange(len(lines))
    line, kind = lines[index], "span"
    quotable = len(line.text) < 32 and only_once(line.text, signs)
    same_colour = [other for other in lines if other.colour == line.colour]
    largest = max(other.size for other in lines)
    biggest = [other for other in lines if other.size == largest]
    if intent in ("text_colour", "background_colour") and quotable:
        kind, answer = intent, [line]
    elif intent == "above" and quotable and index:
        answer = [lines[index - 1]]
    elif intent == "below" and quotable:
        answer = list(lines[index + 1 : index + 2])
    elif intent == "whole" and len(lines) < 4:
        answer = list(lines)
    elif len(lines) == 1:
        return None
    elif intent in ("top", "last"):
        answer = [lines[0 if intent == "top" else -1]]
    elif intent == "biggest" and len(biggest) == 1:
        answer = biggest
    elif intent == "in_colour" and len(same_colour) < 3:
        answer = same_colour
    else:
        return None
    span = " ".join(part.text for part in answer)
    boards = pointers(rng, sign, signs, by_colour=kind != "background_colour")
    if not (boards and plain(span) and sign.find(span)):
        return None
    colour = colour_name(rng, line.colour, [other.colour for other in lines])
    quote = rng.choice((line.text, line.text.lower(), line.text.lower()))
    text = phrase(rng, intent, sign=rng.choice(boards), text=quote, colour=colour)
    if kind != "span" and rng.random() < 0.25:
        bank = f"english_{kind}" if len(signs) > 1 or kind == "text_colour" else "english_lone_sign"
        text = draw(rng, bank).format(text=quote).replace("colour", rng.choice(("colour", "color")))
    return Question(text, kind, (span,))
