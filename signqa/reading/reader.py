"""Photos in, lines of text out: detection, recognition, and what lies between."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from featurestore.records import Line, Reading
from signqa.bundle import GRAPH, Bundle, file_hash
from signqa.graph import Array, parallel_map
from signqa.lazy import Lazy
from signqa.reading.crops import cut, extent, whole
from signqa.reading.ctc import Decoded
from signqa.reading.detector import Detector, ppocr_file
from signqa.reading.order import reading_order
from signqa.reading.paint import measure_colours
from signqa.reading.recogniser import LineRecogniser
from signqa.reading.syllables import SYLLABLES, SyllableModel
from signqa.settings import Quality
from signqa.text import normalise

# Raise this with any change here or in the modules above that alters what is read, so that
# stores do not serve old readings as new ones.
_REVISION = 1
_DETECTOR_PIXELS: dict[Quality, int] = {"fast": 512**2, "balanced": 768**2, "best": 1280**2}
_MIN_CONFIDENCE = 0.7
_TALL = 1.5
_DOUBT = 0.9
_FLIP_ADVANTAGE = 1.5  # most photos are the right way up
_TRIAL_LINES, _TRIAL_WIDTH = 3, 192


@dataclass(frozen=True)
class _Candidate:
    quad: Array
    crop: Array
    read: Decoded

    @property
    def worth(self) -> float:
        """Sure characters count for it, and unsure ones against it."""
        return (self.read.confidence - 0.5) * sum(map(str.isalnum, self.read.text))


class Reader:
    """Thread-safe. With `crop`, each image is one line of text.

    The graphs load on first use: a stored photo needs only the fingerprint.
    """

    def __init__(
        self,
        bundle: Path | None = None,
        device: str = "auto",
        crop: bool = False,
        quality: Quality = "balanced",
    ) -> None:
        files = Bundle("reader", bundle)
        self._pixels = _DETECTOR_PIXELS[quality]
        detector = None if crop else [file_hash(ppocr_file("det")), self._pixels]
        self.fingerprint = files.fingerprint({"revision": _REVISION, "detector": detector})
        self._crop = crop
        self._detector = Lazy(lambda: Detector(device))
        self._recogniser = Lazy(lambda: LineRecogniser(files.file(GRAPH), device))
        self._syllables = Lazy(lambda: SyllableModel.load(files.file(SYLLABLES)))

    def read(self, images: Sequence[Array]) -> list[Reading]:
        """A reading per RGB image. It does not depend on the other images."""
        return parallel_map(self._read, images)

    def _read(self, image: Array) -> Reading:
        if self._crop:
            found = [
                line for line in self._recognise(image, [whole(image)]) if line.read.text.strip()
            ]
        else:
            found = self._read_any_way_up(image, self._detector().detect(image, self._pixels))
            found = [x for x in found if x.read.confidence >= _MIN_CONFIDENCE and x.worth > 0]
        height, width = image.shape[:2]
        order = reading_order([line.quad for line in found])
        return Reading(width, height, tuple(self._line(found[i], width, height) for i in order))

    def _read_any_way_up(self, image: Array, quads: list[Array]) -> list[_Candidate]:
        found = self._recognise(image, quads)
        # A tall box is one letter, or a line that runs up or down.
        tall = [i for i, quad in enumerate(quads) if extent(quad)[1] > _TALL * extent(quad)[0]]
        for turns in (1, 3):
            turned = self._recognise(image, [np.roll(quads[i], turns, 0) for i in tall])
            for index, other in zip(tall, turned, strict=True):
                found[index] = max(found[index], other, key=lambda line: line.worth)
        if not self._may_be_upside_down(found):
            return found
        flipped = self._recognise(image, [np.roll(line.quad, 2, 0) for line in found])
        upright, turned_over = (sum(max(x.worth, 0) for x in lines) for lines in (found, flipped))
        return flipped if turned_over > _FLIP_ADVANTAGE * upright else found

    def _may_be_upside_down(self, found: list[_Candidate]) -> bool:
        """A cheap trial: the longest lines read badly, and their ends read better turned over."""
        longest = sorted(found, key=lambda line: -extent(line.quad)[0])[:_TRIAL_LINES]
        if not longest or (upright := fmean(line.read.confidence for line in longest)) > _DOUBT:
            return False
        ends = self._recogniser().recognise(
            [line.crop[::-1, ::-1][:, :_TRIAL_WIDTH] for line in longest]
        )
        return fmean(read.confidence for read in ends) > upright

    def _recognise(self, image: Array, quads: list[Array]) -> list[_Candidate]:
        crops = [cut(image, quad) for quad in quads]
        return list(map(_Candidate, quads, crops, self._recogniser().recognise(crops)))

    def _line(self, found: _Candidate, width: int, height: int) -> Line:
        text = normalise(self._syllables().respell(found.read))
        a, b, c, d = ((round(x), round(y)) for x, y in found.quad.clip(0, (width, height)).tolist())
        return Line(
            text, (a, b, c, d), round(found.read.confidence, 4), *measure_colours(found.crop)
        )
