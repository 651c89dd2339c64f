"""What a feature file says of one photo. Many do not give its size."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from featurestore.codec import Arrays
from featurestore.records import REGIONS, WORDS
from featurestore.regions import Regions
from featurestore.words import Words

Size = tuple[int, int]

ASSUMED_SIZE = 1000, 1000
_NOTE = "imported"  # an array with `guess` and `reading`, for later imports of the same name
_MAX_FRACTION = 2  # no real box ends within two pixels of the corner
_SLACK = 1.03  # rounding in a resized copy


class BadFeatureFile(ValueError):
    """One file or row cannot be imported. The message does not name it."""


class Guess(IntEnum):
    NONE = 0
    ASSUMED = 1  # the boxes were fractions, and are scaled to `ASSUMED_SIZE`
    EXTENT = 2  # the boxes are true pixels, and the size is as far as they reach


@dataclass(frozen=True)
class Found:
    features: Words | Regions
    guess: Guess  # how its size came about
    reading: str = ""  # for filed words, the fingerprint of the lines that were made of them

    @property
    def role(self) -> str:
        return WORDS if isinstance(self.features, Words) else REGIONS

    @property
    def size(self) -> Size:
        return self.features.width, self.features.height

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the feature vectors."""
        own = self.features
        tables = (own.det_features, own.rec_features) if isinstance(own, Words) else (own.features,)
        return tuple(table.shape[1] for table in tables)

    def at(self, size: Size) -> "Found":
        """On a photo of that size. Raises if it cannot be the same photo."""
        factors = np.divide(size, self.size)
        if self.guess is Guess.EXTENT:
            fits, factors = factors.min() * _SLACK >= 1, np.ones(2)
        else:
            fits = self.guess is Guess.ASSUMED or factors.max() <= factors.min() * _SLACK
        if not fits:
            raise BadFeatureFile(
                f"the {self.role} are of a photo of {'at least ' * (self.guess is Guess.EXTENT)}"
                f"{self.size[0]}x{self.size[1]} pixels, but the photo of that name has "
                f"{size[0]}x{size[1]}: if it is another one, pass --prefix"
            )
        boxes = np.minimum(self.features.boxes * np.tile(factors, 2), size * 2)
        features = replace(self.features, width=size[0], height=size[1], boxes=boxes)
        return Found(features, Guess.NONE, self.reading)

    def matches(self, other: "Found") -> bool:
        """Whether both hold the same, but for the rounding of boxes."""
        mine, theirs = self.features.to_arrays(), other.features.to_arrays()
        boxes = mine.pop("boxes"), theirs.pop("boxes")
        same = mine.keys() == theirs.keys() and all(
            np.array_equal(mine[x], theirs[x]) for x in mine
        )
        return same and np.allclose(*boxes, atol=0.5)

    def to_arrays(self) -> Arrays:
        note = bytes([self.guess]) + bytes.fromhex(self.reading)
        return self.features.to_arrays() | {_NOTE: np.frombuffer(note, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, role: str) -> Self:
        features = (Words if role == WORDS else Regions).from_arrays(arrays)
        note = arrays[_NOTE].tobytes() if _NOTE in arrays else bytes([Guess.NONE])
        return cls(features, Guess(note[0]), note[1:].hex())


def in_pixels(boxes: NDArray[Any], size: Size | None) -> tuple[NDArray[Any], Size, Guess]:
    """Boxes in pixels or fractions, as pixels inside the photo, and the size that they go by."""
    guess = Guess.NONE
    if boxes.max(initial=0) <= _MAX_FRACTION:
        size, guess = (size, guess) if size else (ASSUMED_SIZE, Guess.ASSUMED)
        boxes = boxes * (size * 2)
    elif size is None:
        width, height = np.ceil(boxes.reshape(-1, 2).max(0).clip(1)).astype(int).tolist()
        size, guess = (width, height), Guess.EXTENT
    return boxes.clip(0, size * 2), size, guess
