"""A photo's regions with their names and features, as the arrays of one record."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from featurestore.codec import Arrays


@dataclass(frozen=True, eq=False)
class Regions:
    """Lists and arrays have a row per region. Positions are pixels of the upright photo.

    The names are stored with the regions, so that a model needs no detector to read them.
    """

    width: int
    height: int
    names: list[str]
    boxes: NDArray[Any]  # left, top, right, bottom
    scores: NDArray[Any]
    features: NDArray[Any]
    attributes: list[dict[str, float]] = field(default_factory=list)  # by name, best first

    def to_arrays(self) -> Arrays:
        attributes = self.attributes if any(self.attributes) else []
        return {
            # Float16 would move a corner of a large photo by whole pixels.
            "boxes": self.boxes.astype(np.float32).reshape(-1, 4),
            "scores": self.scores.astype(np.float32),
            "features": self.features.astype(np.float16),
            "size": np.array([self.width, self.height], np.int32),
            "names": np.frombuffer(json.encode([self.names, attributes]), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """A record without names gives empty ones."""
        boxes, (width, height) = arrays["boxes"], arrays["size"].tolist()
        names, attributes = [""] * len(boxes), []
        if "names" in arrays:
            names, attributes = json.decode(arrays["names"].tobytes())
        attributes = attributes or [{} for _ in names]
        return cls(width, height, names, boxes, arrays["scores"], arrays["features"], attributes)
