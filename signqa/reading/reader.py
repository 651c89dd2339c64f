"""Photos in, lines of text out: detection, recognition, and what lies between."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featurestore.codec import Arrays
from featurestore.records import Line, Reading
from signqa.backends.graph import Array, parallel_map, photo_pool
from signqa.bundle import Bundle, file_hash
from signqa.language.syllables import SYLLABLES, SyllableModel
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
from signqa.reading.words import words_of
from signqa.runtime import AUTO, Runtime
from signqa.settings import Quality
from signqa.text import normalise

# Raise this with any change here or in the modules above that alters what is read, so that
# stores do not serve old readings as new ones.
_REVISION = 2
_WORDS_REVISION = 1
_DETECTOR_PIXELS: dict[Quality, int] = {"fast": 512**2, "balanced": 768**2, "best": 1280**2}
_MIN_CONFIDENCE = 0.7

_Found = tuple[list[Candidate], list[Array]]  # lines, and any map of the detector's


class _Networks:
    """With `features`, they also return their inner tensors, which plain reading is spared."""

    def __init__(self, files: Bundle, runtime: Runtime, features: bool) -> None:
        self.detector = Lazy(lambda: Detector(runtime, features))
        self.recogniser = Lazy(lambda: LineRecogniser(files.graph(runtime), runtime, features))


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
        self.words_fingerprint = files.fingerprint({"words": [self.fingerprint, _WORDS_REVISION]})
        self.keeps_words = False
        self._crop = crop
        self._plain = _Networks(files, runtime, features=False)
        self._tapped = _Networks(files, runtime, features=True)
        self._syllables = Lazy(lambda: SyllableModel.parse(files.file(SYLLABLES).read_bytes()))
        self._pool = Lazy(lambda: photo_pool(runtime, "read"))

    def warm_up(self) -> None:
        self._plain.recogniser().warm_up()
        if not self._crop:
            self._plain.detector().warm_up(self._pixels)

    def read(self, images: Sequence[Array]) -> list[Reading]:
        """A reading per RGB image. It does not depend on the other images."""
        return parallel_map(lambda image: self._read(self._plain, image)[0], images, self._pool())

    def read_words(self, images: Sequence[Array]) -> list[tuple[Reading, Arrays]]:
        """The same readings, each with the arrays of a `Words`."""
        return parallel_map(self._read_words, images, self._pool())

    def _read_words(self, image: Array) -> tuple[Reading, Arrays]:
        reading, lines, maps = self._read(self._tapped, image)
        if self._crop:  # its quality is no part of the fingerprint
            _, maps = self._tapped.detector().detect_with_maps(image, _DETECTOR_PIXELS["fast"])
        return reading, words_of(reading, lines, *maps).to_arrays()

    def _read(self, nets: _Networks, image: Array) -> tuple[Reading, list[Candidate], list[Array]]:
        """The reading, what its lines were made from, and any map of the detector's."""
        maps: list[Array] = []
        if self._crop:
            found = read_boxes(nets.recogniser(), image, [whole(image)])
            found = [line for line in found if line.read.text.strip()]
        else:
            found, maps = self._read_any_way_up(nets, image)
        height, width = image.shape[:2]
        found = [found[i] for i in reading_order([line.quad for line in found])]
        lines = tuple(self._line(line, width, height) for line in found)
        return Reading(width, height, lines), found, maps

    def _read_any_way_up(self, nets: _Networks, image: Array) -> _Found:
        found, maps = self._detect_and_read(nets, image)
        # The detector misses much of a photo that lies on its side.
        if turns := quarter_turns(found):
            righted = np.ascontiguousarray(np.rot90(image, turns))
            again, turned_maps = self._detect_and_read(nets, righted)
            again = [turned_back(line, turns, image) for line in again]
            if total_worth(again) >= total_worth(found):
                return again, [np.rot90(own, -turns, (1, 2)) for own in turned_maps]
        return found, maps

    def _detect_and_read(self, nets: _Networks, image: Array) -> _Found:
        quads, maps = nets.detector().detect_with_maps(image, self._pixels)
        found = right_way_up(nets.recogniser(), image, read_boxes(nets.recogniser(), image, quads))
        return [x for x in found if x.read.confidence >= _MIN_CONFIDENCE and x.worth > 0], maps

    def _line(self, found: Candidate, width: int, height: int) -> Line:
        text = normalise(settle_marks(found.read, self._syllables()))
        a, b, c, d = ((round(x), round(y)) for x, y in found.quad.clip(0, (width, height)).tolist())
        return Line(
            text, (a, b, c, d), round(found.read.confidence, 4), *measure_colours(found.crop)
        )
