"""Photos in, lines of text out: detection, recognition, and what lies between."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featurestore.records import Line, Reading
from signqa.bundle import Bundle, file_hash
from signqa.graph import Array, parallel_map
from signqa.lazy import Lazy
from signqa.reading.crops import whole
from signqa.reading.detector import Detector, ppocr_file
from signqa.reading.marks import settle_marks
from signqa.reading.order import reading_order
from signqa.reading.orientation import (
    Candidate,
    quarter_turns,
    read_boxes,
    right_way_up,
    total_worth,
    turned_back,
)
from signqa.reading.paint import measure_colours
from signqa.reading.recogniser import LineRecogniser
from signqa.runtime import AUTO, Runtime
from signqa.settings import Quality
from signqa.syllables import SYLLABLES, SyllableModel
from signqa.text import normalise

# Raise this with any change here or in the modules above that alters what is read, so that
# stores do not serve old readings as new ones.
_REVISION = 2
_DETECTOR_PIXELS: dict[Quality, int] = {"fast": 512**2, "balanced": 768**2, "best": 1280**2}
_MIN_CONFIDENCE = 0.7


class Reader:
    """Thread-safe. With `crop`, each image is one line of text.

    The graphs load on first use: a stored photo needs only the fingerprint.
    """

    def __init__(
        self,
        bundle: Path | None = None,
        runtime: Runtime = AUTO,
        crop: bool = False,
        quality: Quality = "balanced",
    ) -> None:
        files = Bundle("reader", bundle)
        self._pixels = _DETECTOR_PIXELS[quality]
        detector = None if crop else [file_hash(ppocr_file("det")), self._pixels]
        self.fingerprint = files.fingerprint({"revision": _REVISION, "detector": detector})
        self.words_fingerprint = files.fingerprint({"words": self.fingerprint})
        self.keeps_words = False
        self._crop = crop
        self._detector = Lazy(lambda: Detector(runtime))
        self._recogniser = Lazy(lambda: LineRecogniser(files.graph(runtime), runtime))
        self._syllables = Lazy(lambda: SyllableModel.load(files.file(SYLLABLES)))

    def read(self, images: Sequence[Array]) -> list[Reading]:
        """A reading per RGB image. It does not depend on the other images."""
        return parallel_map(self._read, images)

    def _read(self, image: Array) -> Reading:
        if self._crop:
            found = read_boxes(self._recogniser(), image, [whole(image)])
            found = [line for line in found if line.read.text.strip()]
        else:
            found = self._read_any_way_up(image)
        height, width = image.shape[:2]
        order = reading_order([line.quad for line in found])
        return Reading(width, height, tuple(self._line(found[i], width, height) for i in order))

    def _read_any_way_up(self, image: Array) -> list[Candidate]:
        found = self._detect_and_read(image)
        # The detector misses much of a photo that lies on its side.
        if turns := quarter_turns(found):
            righted = self._detect_and_read(np.ascontiguousarray(np.rot90(image, turns)))
            again = [turned_back(line, turns, image) for line in righted]
            return max(again, found, key=total_worth)
        return found

    def _detect_and_read(self, image: Array) -> list[Candidate]:
        found = read_boxes(self._recogniser(), image, self._detector().detect(image, self._pixels))
        found = right_way_up(self._recogniser(), image, found)
        return [x for x in found if x.read.confidence >= _MIN_CONFIDENCE and x.worth > 0]

    def _line(self, found: Candidate, width: int, height: int) -> Line:
        text = normalise(settle_marks(found.read, self._syllables()))
        a, b, c, d = ((round(x), round(y)) for x, y in found.quad.clip(0, (width, height)).tolist())
        return Line(
            text, (a, b, c, d), round(found.read.confidence, 4), *measure_colours(found.crop)
        )
