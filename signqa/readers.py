"""What every reader offers, and which class runs which bundle."""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from featurestore.codec import Arrays
from featurestore.records import Reading
from signqa.backends.graph import Array
from signqa.bundle import Bundle
from signqa.reading.reader import Reader
from signqa.runtime import Runtime
from signqa.settings import Quality

_SPOTTER = "signqa.spotting.spotter:Spotter"


class TextReader(Protocol):
    """Thread-safe. Graphs load on first use, and no result depends on the other images."""

    fingerprint: str
    words_fingerprint: str
    keeps_words: bool  # reading is so dear that the words' features are stored whenever it runs

    def read(self, images: Sequence[Array]) -> list[Reading]: ...

    def read_words(self, images: Sequence[Array]) -> list[tuple[Reading, Arrays]]:
        """The same readings, each with the arrays of a `featurestore.words.Words`."""


class WordExtractor:
    """A reader as a source of arrays, like the vision stages."""

    def __init__(self, reader: TextReader) -> None:
        self._reader = reader
        self.fingerprint = reader.words_fingerprint

    def extract(self, images: Sequence[Array]) -> list[Arrays]:
        return [words for _, words in self._reader.read_words(images)]


def open_reader(
    path: Path | None, runtime: Runtime, quality: Quality, crop: bool = False
) -> TextReader:
    kinds: dict[str | None, Callable[[], TextReader]] = {
        None: lambda: Reader(path, runtime, crop, quality),
        "swintextspotter": lambda: resolve_name(_SPOTTER)(path, runtime, crop),
    }
    return Bundle("reader", path).by_kind(kinds)()
