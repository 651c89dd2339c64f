"""Scene files, in the format that docs/scenes.md describes."""

import random
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

from signqa.language.colours import PALETTE
from signqa.text import normalise
from training.signs.question import Question
from training.signs.scene import PLACES, Printed, Scene, Sign, find_all
from training.signs.slots import Slots

_COLOUR = "|".join(PALETTE)
_SIGN = re.compile(rf"@ ({'|'.join(PLACES)}) ({_COLOUR})")
_PRINTED = re.compile(rf"([123]) ({_COLOUR}) (.+)")
_QUESTION = re.compile(r"\? (.+?) > (?:-|=(không|[1-9])|=(có|không|[1-9]|fg|bg) (.+)|([^=].*))")
_KINDS = {"có": "yes", "không": "no", "fg": "text_colour", "bg": "background_colour"}


class SceneError(ValueError):
    """A fault in a scene file."""

    def __init__(self, source: str, number: int, problem: str) -> None:
        super().__init__(f"{source}:{number}: {problem}")


def _question(text: str, bare: str, marked: str, evidence: str, answers: str) -> Question:
    kind = bare or marked or ("span" if answers else "null")
    spans = (evidence or answers).split(" | ")
    return Question(text, _KINDS.get(kind, kind), tuple(filter(None, spans)))


def _scene(rows: list[tuple[int, str]], source: str) -> Scene:
    trial = Slots(random.Random(0))
    signs: list[Sign] = []
    questions: dict[int, Question] = {}
    for (number, row), (_, following) in zip(rows, [*rows[1:], (0, "")], strict=True):
        try:
            filled = trial.fill(row)
        except KeyError as error:
            raise SceneError(source, number, f"unknown slot {error}") from None
        if "{" in filled or "}" in filled:
            raise SceneError(source, number, f"malformed slot: {row}")
        if match := _SIGN.fullmatch(row):
            if not following[:1].isdigit():
                raise SceneError(source, number, "a sign needs a printed line")
            signs.append(Sign(match[1], match[2], ()))
        elif signs and (match := _PRINTED.fullmatch(row)):
            sign, line = signs.pop(), Printed(int(match[1]), match[2], match[3])
            signs.append(Sign(sign.place, sign.background, (*sign.lines, line)))
        elif signs and (match := _QUESTION.fullmatch(row)):
            questions[number] = _question(*match.groups(""))
        else:
            raise SceneError(source, number, f"malformed or misplaced line: {row}")
    shown = [sign.fill(trial) for sign in signs]
    for number, question in questions.items():
        for span in question.spans:
            if not find_all([trial.fill(span)], shown):
                raise SceneError(source, number, f"no sign says: {span}")
    return Scene(tuple(signs), tuple(questions.values()))


def parse(text: str, source: str) -> Iterator[Scene]:
    """The scenes in a file's text, slots unfilled; `source` names the file in errors."""
    numbered = enumerate(map(normalise, text.split("\n")), 1)
    rows = (row for row in numbered if not row[1].startswith("#"))
    for written, block in groupby(rows, key=lambda row: bool(row[1])):
        if written:
            yield _scene(list(block), source)


@cache
def written_scenes() -> list[Scene]:
    """Every scene in `scenes/`."""
    paths = sorted(Path(__file__).with_name("scenes").glob("*.txt"))
    return [scene for path in paths for scene in parse(path.read_text("utf-8"), path.name)]
