"""Made-up photos of the shape that a captioner takes, to trace, check and warm it up with."""

import numpy as np

from featurestore.records import REGIONS, WORDS
from featurestore.regions import Regions
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.captioning.spec import Spec
from signqa.features import Features

_SIDE = 800
_TEXTS = "CỬA HÀNG Hoàng Gia hoang già ĐT: 0903 - phở bò bó Nguyễn Huệ, coffee"


def sample_photo(spec: Spec, rng: np.random.Generator, words: int, regions: int) -> Features:
    def boxes(count: int) -> Array:
        corners = rng.uniform(0, _SIDE - 200, (count, 2))
        return np.hstack([corners, corners + rng.uniform(20, 200, (count, 2))])

    texts = rng.choice(_TEXTS.split(), words).tolist()
    halves = np.array_split(rng.normal(size=(words, spec.word_width)), 2, axis=1)
    arrays = {
        WORDS: Words(_SIDE, _SIDE, texts, boxes(words), rng.random(words), *halves).to_arrays()
    }
    if spec.region_width:
        features = rng.random((regions, spec.region_width))
        found = Regions(_SIDE, _SIDE, [""] * regions, boxes(regions), rng.random(regions), features)
        arrays[REGIONS] = found.to_arrays()
    return Features(_SIDE, _SIDE, (), arrays)
