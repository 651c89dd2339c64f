"""Signs and questions before they have boxes, and the search for an answer on a sign."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from signqa.text import word_spans, words
from training.signs.question import Question
from training.signs.slots import Slots

PLACES = ("mid", "left", "right", "top", "bottom")


def plain(text: str) -> str:
    """Words without case or punctuation, spaced so that `in` matches only whole words."""
    return "".join(f" {word} " for word in words(text) if word.isalnum())


@dataclass(frozen=True)
class Printed:
    """One line of a sign; `size` is 1 (small) to 3 (large)."""

    size: int
    colour: str
    text: str


@dataclass(frozen=True)
class Sign:
    """A board and its lines, top to bottom."""

    place: str
    background: str
    lines: tuple[Printed, ...]

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @cached_property
    def plain_text(self) -> str:
        return plain(self.text)

    def fill(self, slots: Slots) -> "Sign":
        lines = (Printed(line.size, line.colour, slots.fill(line.text)) for line in self.lines)
        return Sign(self.place, self.background, tuple(lines))

    def find(self, span: str) -> str | None:
        """The span if this sign says it; `A ... B` gives the shortest such stretch."""
        parts = [plain(part) for part in span.split(" ... ")]
        if not all(part and part in self.plain_text for part in parts):
            return None
        if len(parts) == 1:
            return span
        stretches = re.findall(f"(?=({'.*?'.join(parts)}))", self.plain_text)
        if not stretches:
            return None
        before, stretch, _ = self.plain_text.partition(min(stretches, key=len))
        text, first = self.text, len(before.split())
        places = [(start, end) for start, end in word_spans(text) if text[start].isalnum()]
        return text[places[first][0] : places[first + len(stretch.split()) - 1][1]]


@dataclass(frozen=True)
class Scene:
    """The signs in one photo and what is asked about them."""

    signs: tuple[Sign, ...]
    questions: tuple[Question, ...]


def find_all(spans: Iterable[str], signs: Sequence[Sign]) -> tuple[str, ...]:
    """Those spans that one of the signs says, without repeats."""
    found = (sign.find(span) for span in spans for sign in signs)
    return tuple(dict.fromkeys(filter(None, found)))


def fill_scene(scene: Scene, slots: Slots) -> Scene:
    """Fill the slots, dropping a question whose answer these values leave off the signs."""
    signs = tuple(sign.fill(slots) for sign in scene.signs)
    questions = []
    for question in scene.questions:
        spans = find_all(map(slots.fill, question.spans), signs)
        if spans or not question.spans:
            questions.append(replace(question, text=slots.fill(question.text), spans=spans))
    return Scene(signs, tuple(questions))
