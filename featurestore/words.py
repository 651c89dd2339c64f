"""A photo's words with their features, as the arrays of one record."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from featurestore.codec import Arrays, text_bytes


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

    def to_arrays(self) -> Arrays:
        texts = list(map(text_bytes, self.texts))
        return {
            "size": np.array([self.width, self.height], np.int32),
            "text": np.frombuffer(b"".join(texts), np.uint8),
            "text_ends": np.cumsum([len(text) for text in texts], dtype=np.int32),
            "boxes": self.boxes.astype(np.float32).reshape(-1, 4),
            "scores": self.scores.astype(np.float32),
            "det_features": self.det_features.astype(np.float16),
            "rec_features": self.rec_features.astype(np.float16),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        text, ends = arrays["text"].tobytes(), arrays["text_ends"].tolist()
        texts = [
            text[start:end].decode(errors="surrogatepass")
            for start, end in zip([0, *ends], ends, strict=False)
        ]
        width, height = arrays["size"].tolist()
        numbers = (arrays[name] for name in ("boxes", "scores", "det_features", "rec_features"))
        return cls(width, height, texts, *numbers)
