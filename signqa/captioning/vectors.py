"""fastText's word vectors, looked up in files that are mapped rather than loaded."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from xxhash import xxh64_intdigest

from featurestore.codec import text_bytes
from signqa.backends.graph import Array
from signqa.text import canonical, tone_placements

FILES = "vector_rows.npy", "vector_index.npy", "vector_ngrams.npy"


class WordVectors:
    """`rows` has one for each word, commonest first, then any n-gram buckets.

    `index` has the words' hashes in order, and below them their rows. `ngrams` has the shortest
    and the longest n-gram's length.
    """

    def __init__(self, rows: Array, index: Array, ngrams: Array) -> None:
        self._rows, self._index, self._ngrams = rows, index, ngrams
        self.width: int = rows.shape[1]

    @classmethod
    def of(cls, words: Sequence[bytes], rows: Array, ngrams: tuple[int, int] = (0, 0)) -> Self:
        hashes = np.fromiter(map(xxh64_intdigest, words), np.uint64, len(words))
        order = hashes.argsort(kind="stable")
        index = np.stack([hashes[order], order.astype(np.uint64)])
        return cls(rows.astype(np.float16, copy=False), index, np.array(ngrams))

    @classmethod
    def load(cls, file: Callable[[str], Path]) -> Self:
        return cls(*(np.load(file(name), mmap_mode="r") for name in FILES))

    def files(self) -> dict[str, bytes]:
        files = {}
        for name, array in zip(FILES, (self._rows, self._index, self._ngrams), strict=True):
            np.save(content := io.BytesIO(), array)
            files[name] = content.getvalue()
        return files

    def look_up(self, word: str) -> Array:
        """Of the word's commonest spelling, in any case. Zero if nothing is known of it."""
        word = canonical(word)
        forms = [f for form in tone_placements(word) for f in (form, form.title(), form.upper())]
        listed = [(row, form) for form in forms if (row := self._row(form)) is not None]
        row, form = min(listed, default=(None, word))
        rows = [*([] if row is None else [row]), *self._buckets(form)]
        if not rows:
            return np.zeros(self.width, np.float32)
        return np.asarray(self._rows[rows].mean(0, np.float32))

    def _row(self, word: str) -> int | None:
        hashes, rows = self._index
        key = np.uint64(xxh64_intdigest(text_bytes(word)))
        place = hashes.searchsorted(key)
        return int(rows[place]) if place < len(hashes) and hashes[place] == key else None

    def _buckets(self, word: str) -> Iterator[int]:
        first, (shortest, longest) = self._index.shape[1], self._ngrams.tolist()
        count, marked = len(self._rows) - first, f"<{word}>"
        for length in range(max(shortest, 1), longest + 1) if count else ():
            edge = int(length == 1)  # the brackets alone are no n-grams
            for start in range(edge, len(marked) - length + 1 - edge):
                yield first + _fnv(text_bytes(marked[start : start + length])) % count


def _fnv(data: bytes) -> int:
    """FNV-1a as fastText has it: over signed bytes."""
    value = 2166136261
    for byte in memoryview(data).cast("b"):
        value = ((value ^ byte) * 16777619) & 0xFFFFFFFF
    return value
