"""A photo's words with their features, as the arrays of one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from featurestore.codec import Arrays, text_bytes

_NUMBERS = "boxes", "scores", "det_features", "rec_features"


@dataclass(frozen=True, eq=False)
class Words:
    """Arrays have a row per word. Positions are pixels of the upright photo."""

    width: int
    height: int
    texts: list[str]
    boxes: NDArray[Any]  # left, top, right, bottom
    scores: NDArray[Any]
    det_features: NDArray[Any]
    rec_features: NDArray[Any]
    # Each word's outline as rows of x, y, if the reader finds outlines.
    polygons: Sequence[NDArray[Any]] = field(default=(), kw_only=True)

    def take(self, rows: list[int]) -> Self:
        """Those words, in that order."""
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            polygons=[self.polygons[row] for row in rows] if self.polygons else (),
            **{name: getattr(self, name)[rows] for name in _NUMBERS},
        )

    def to_arrays(self) -> Arrays:
        texts = list(map(text_bytes, self.texts))
        arrays: dict[str, NDArray[Any]] = {
            "size": np.array([self.width, self.height], np.int32),
            "text": np.frombuffer(b"".join(texts), np.uint8),
            "text_ends": np.cumsum([len(text) for text in texts], dtype=np.int32),
            "boxes": self.boxes.astype(np.float32).reshape(-1, 4),
            "scores": self.scores.astype(np.float32),
            "det_features": self.det_features.astype(np.float16),
            "rec_features": self.rec_features.astype(np.float16),
        }
        if self.polygons:
            arrays["polygons"] = np.concatenate(self.polygons, dtype=np.float32)
            arrays["polygon_ends"] = np.cumsum(list(map(len, self.polygons)), dtype=np.int32)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        text, ends = arrays["text"].tobytes(), arrays["text_ends"].tolist()
        texts = [
            text[start:end].decode(errors="surrogatepass")
            for start, end in zip([0, *ends], ends, strict=False)
        ]
        width, height = arrays["size"].tolist()
        outlined = "polygons" in arrays
        polygons = np.split(arrays["polygons"], arrays["polygon_ends"][:-1]) if outlined else ()
        return cls(width, height, texts, *(arrays[name] for name in _NUMBERS), polygons=polygons)
