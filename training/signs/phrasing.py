"""The wording of questions, and ways to single out one sign among several."""

import random
from collections.abc import Sequence

from signqa.language.colours import PALETTE
from training.signs.scene import Sign, plain
from training.signs.slots import draw


def phrase(rng: random.Random, intent: str, **parts: str) -> str:
    """A question from the intent's phrase bank."""
    return draw(rng, "question").format(draw(rng, f"ask_{intent}").format(**parts))


def only_once(text: str, signs: Sequence[Sign]) -> bool:
    """Whether the text occurs exactly once in the photo."""
    key = plain(text)
    return sum(sign.plain_text.count(key) for sign in signs) == 1


def colour_name(rng: random.Random, colour: str, rivals: Sequence[str]) -> str:
    """Green and blue are both plain `xanh`, unless the other one is among the rivals."""
    name = PALETTE[colour][0]
    clear = not {"green", "blue"} <= {colour, *rivals}
    return name.split()[0] if clear and rng.random() < 0.6 else name


def pointers(rng: random.Random, sign: Sign, signs: Sequence[Sign], by_colour: bool) -> list[str]:
    """Noun phrases that fit this sign alone, by its place or its colour."""
    others = [other for other in signs if other is not sign]
    backgrounds = [other.background for other in others]
    marks = [] if others else ["", "", "", draw(rng, "this")]
    if others and all(other.place != sign.place for other in others):
        marks.append(draw(rng, f"at_{sign.place}"))
    if by_colour and sign.background not in backgrounds:
        marks.append(draw(rng, "painted").format(colour_name(rng, sign.background, backgrounds)))
    board = draw(rng, "board")
    return [f"{board} {mark}".strip() for mark in marks]
