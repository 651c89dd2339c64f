"""Reads boxes whose text may run any way: across, up, down or upside down."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from signqa.backends.graph import Array
from signqa.reading.crops import cut, extent
from signqa.reading.ctc import Decoded
from signqa.reading.recogniser import LineRecogniser

TALL = 1.5
_DOUBT = 0.9
_TURN_ADVANTAGE = 1.5  # most text is the right way up
_TRIAL_LINES, _TRIAL_WIDTH = 3, 192


@dataclass(frozen=True)
class Candidate:
    quad: Array
    crop: Array
    read: Decoded

    @property
    def worth(self) -> float:
        """Sure characters count for it, and unsure ones against it."""
        return (self.read.confidence - 0.5) * sum(map(str.isalnum, self.read.text))


def total_worth(lines: list[Candidate]) -> float:
    return sum(max(line.worth, 0) for line in lines)


def read_boxes(recogniser: LineRecogniser, image: Array, quads: list[Array]) -> list[Candidate]:
    """A tall box is one letter, a stack of letters, or a line that runs up or down."""
    found = _recognise(recogniser, image, quads)
    tall = [i for i, quad in enumerate(quads) if extent(quad)[1] > TALL * extent(quad)[0]]
    down, up = (
        _recognise(recogniser, image, [np.roll(quads[i], turns, 0) for i in tall])
        for turns in (-1, 1)
    )
    for index, *turned in zip(tall, down, up, strict=True):
        best = max(turned, key=lambda line: line.worth)
        if best.worth > _TURN_ADVANTAGE * max(found[index].worth, 0.3):
            found[index] = best
    return found


def right_way_up(
    recogniser: LineRecogniser, image: Array, found: list[Candidate]
) -> list[Candidate]:
    """The lines, all turned over if they then read much better."""
    # A cheap trial first: the longest lines read badly, and their ends read better turned over.
    longest = sorted(found, key=lambda line: -extent(line.quad)[0])[:_TRIAL_LINES]
    if not longest or (upright := fmean(line.read.confidence for line in longest)) > _DOUBT:
        return found
    ends = recogniser.recognise([line.crop[::-1, ::-1][:, :_TRIAL_WIDTH] for line in longest])
    if fmean(read.confidence for read in ends) <= upright:
        return found
    flipped = _recognise(recogniser, image, [np.roll(line.quad, 2, 0) for line in found])
    return flipped if total_worth(flipped) > _TURN_ADVANTAGE * total_worth(found) else found


def quarter_turns(found: list[Candidate]) -> int:
    """1 or -1 if the photo lies on its side, as `np.rot90` would right it; otherwise 0."""

    def turns(line: Candidate) -> int:
        across, down = line.quad[1] - line.quad[0]
        return int(np.sign(down)) if abs(down) > abs(across) else 0

    return max((0, 1, -1), key=lambda k: total_worth([x for x in found if turns(x) == k]))


def turned_back(line: Candidate, turns: int, image: Array) -> Candidate:
    """A line of `np.rot90(image, turns)`, placed in `image`."""
    (height, width), (x, y) = image.shape[:2], line.quad.T
    return replace(line, quad=np.stack((width - y, x) if turns == 1 else (y, height - x), 1))


def _recognise(recogniser: LineRecogniser, image: Array, quads: list[Array]) -> list[Candidate]:
    crops = [cut(image, quad) for quad in quads]
    return list(map(Candidate, quads, crops, recogniser.recognise(crops)))
