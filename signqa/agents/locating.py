"""Finds what the parser named: text among the lines, and objects among the stored regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Protocol

import cv2
from rapidfuzz import process

from featurestore.records import REGIONS, Line, Reading
from featurestore.regions import Regions
from signqa.agents.pictures import Picture, Rectangle
from signqa.answering.evidence import boxed
from signqa.answering.prediction import Evidence
from signqa.features import Features
from signqa.text import canonical, strip_marks

_SAME_OBJECT = 0.7  # intersection over union
_SIMILAR_TEXT = 75  # of 100


@dataclass(frozen=True, slots=True)
class Found:
    label: str
    box: Rectangle
    score: float

    def to_json(self) -> dict[str, object]:
        return {"label": self.label, "box": in_thousandths(self.box)}

    def as_evidence(self, photo: Reading) -> Evidence:
        sides = (photo.width, photo.height) * 2
        return boxed(self.label, (x * side for x, side in zip(self.box, sides, strict=True)))


class Detector(Protocol):
    def find(self, photo: Features, picture: Picture, names: Sequence[str]) -> list[Found]:
        """Best first."""

    def count(self, photo: Features, picture: Picture, name: str) -> list[Found]:
        """Each such object once, and nothing that is merely like it."""


class StoredRegions:
    def __init__(self, min_score: float | None) -> None:
        self._min_score = 0.5 if min_score is None else min_score

    def find(self, photo: Features, picture: Picture, names: Sequence[str]) -> list[Found]:
        # An English phrase ends in what it names: a "stop sign" is worth a look as a "red sign".
        heads = {word for name in names for word in _singular(name)[-1:]}
        return distinct([x for x in self._all(photo) if heads & set(_singular(x.label)[-1:])])

    def count(self, photo: Features, picture: Picture, name: str) -> list[Found]:
        return distinct([x for x in self._all(photo) if _singular(x.label) == _singular(name)])

    def _all(self, photo: Features) -> list[Found]:
        regions = Regions.from_arrays(photo.arrays[REGIONS])
        boxes = (regions.boxes / ([regions.width, regions.height] * 2)).tolist()
        rows = zip(regions.names, map(tuple, boxes), regions.scores.tolist(), strict=True)
        return [found for found in starmap(Found, rows) if found.score >= self._min_score]


def distinct(found: Sequence[Found]) -> list[Found]:
    """Best first, without second boxes around one object."""
    sized = [(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in (item.box for item in found)]
    kept = cv2.dnn.NMSBoxes(sized, [item.score for item in found], 0, _SAME_OBJECT)
    return [found[index] for index in kept]


def find_text(photo: Reading, phrases: Sequence[str]) -> list[Found]:
    """The likeliest line for each phrase, whatever its marks."""
    texts = [_bare(line.text) for line in photo.lines]
    matches = (process.extractOne(_bare(x), texts, score_cutoff=_SIMILAR_TEXT) for x in phrases)
    lines = dict.fromkeys(photo.lines[match[2]] for match in matches if match)
    return [Found(line.text, around(line, photo), line.confidence) for line in lines]


def around(line: Line, photo: Reading) -> Rectangle:
    xs, ys = [x / photo.width for x, _ in line.box], [y / photo.height for _, y in line.box]
    return min(xs), min(ys), max(xs), max(ys)


def in_thousandths(box: Rectangle) -> list[int]:
    return [round(1000 * share) for share in box]


def _bare(text: str) -> str:
    return strip_marks(canonical(text))


def _singular(name: str) -> list[str]:
    """Stems to compare, not words: `bus` and `buses` both give `bu`."""
    return [word.rstrip("es") for word in canonical(name).replace("people", "person").split()]
