"""Made-up features that suit a T5 answerer, to trace and to check its graphs with."""

from collections.abc import Sequence

import numpy as np

from featurestore.codec import Arrays
from featurestore.records import REGIONS, VIT, WORDS, Line
from featurestore.regions import Regions
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.features import Features
from signqa.generating.inputs import InputSpec

_SIDE = 1000


def sample_features(spec: InputSpec, rng: np.random.Generator, texts: Sequence[str]) -> Features:
    """A photo with these lines of text. All have the same number of ViT tokens."""

    def boxes(count: int) -> Array:
        return np.sort(rng.integers(0, _SIDE, (count, 2, 2)), 1).reshape(-1, 4)

    def vectors(count: int, role: str) -> Array:
        return rng.normal(size=(count, spec.widths.get(role, 2))).astype(np.float16)

    lines = tuple(
        Line(text, ((x, y), (right, y), (right, bottom), (x, bottom)), 1, (0, 0, 0), (255,) * 3)
        for text, (x, y, right, bottom) in zip(texts, boxes(len(texts)).tolist(), strict=True)
    )
    arrays: dict[str, Arrays] = {}
    if VIT in spec.roles:
        arrays[VIT] = {"tokens": vectors(1 + max(spec.grid or 0, 4) ** 2, VIT)}
    if WORDS in spec.roles:
        words = " ".join(texts).split()
        det, rec = np.array_split(vectors(count := len(words), WORDS), 2, 1)
        found = Words(_SIDE, _SIDE, words, boxes(count), np.ones(count), det, rec)
        arrays[WORDS] = found.to_arrays()
    if REGIONS in spec.roles:
        names = rng.choice(
            ["sign", "door", "motorcycle"], count := int(rng.integers(1, 9))
        ).tolist()
        seen = Regions(_SIDE, _SIDE, names, boxes(count), np.ones(count), vectors(count, REGIONS))
        arrays[REGIONS] = seen.to_arrays()
    return Features(_SIDE, _SIDE, lines, arrays)
