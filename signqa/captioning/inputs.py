"""A photo's stored words and regions as the graph's nodes, for training and serving alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from featurestore.records import REGIONS, WORDS
from featurestore.regions import Regions
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.captioning.language import Phrases, phrases_of, sound_codes
from signqa.captioning.spec import Spec
from signqa.captioning.vectors import WordVectors
from signqa.captioning.wording import core
from signqa.errors import MissingFeatures
from signqa.features import Features
from signqa.text import normalise

MAX_WORDS = MAX_REGIONS = 100


class Nodes(NamedTuple):
    """`words` are what a caption can copy. Each array has at least one row, perhaps masked."""

    words: Words
    arrays: dict[str, Array]


def copyable(photo: Features) -> Words:
    """The tallest words in their own order, without the punctuation around them."""
    words = Words.from_arrays(photo.arrays[WORDS])
    words = words.take(_highest(words.boxes[:, 3] - words.boxes[:, 1], MAX_WORDS))
    return replace(words, texts=[core(normalise(text)) for text in words.texts])


@dataclass(frozen=True)
class NodeBuilder:
    """Thread-safe. `language` gives the PhoBERT state of each word."""

    spec: Spec
    vectors: WordVectors | None = None
    language: Callable[[Phrases], Array] | None = None

    def build(self, photo: Features) -> Nodes:
        words = copyable(photo)
        arrays = self._word_arrays(words)
        if self.spec.region_width:
            regions = Regions.from_arrays(photo.arrays[REGIONS])
            features = _checked(regions.features, self.spec.region_width, REGIONS)
            own, best = _placed("region", features, regions), _highest(regions.scores, MAX_REGIONS)
            arrays |= {name: array[best] for name, array in own.items()}
        return Nodes(words, {name: _not_empty(array) for name, array in arrays.items()})

    def _word_arrays(self, words: Words) -> dict[str, Array]:
        features = np.hstack([_unit(words.rec_features), _unit(words.det_features)])
        features = _checked(features, self.spec.word_width, WORDS)
        if self.vectors:
            found = [self.vectors.look_up(text) for text in words.texts]
            features = np.hstack([_unit(np.reshape(found, (-1, self.vectors.width))), features])
        arrays = _placed("word", features, words) | {"word_scores": words.scores}
        if self.language:
            states = self.language(phrases_of(words.texts, words.boxes))
            arrays["word_states"] = states.astype(np.float32)
        if self.spec.phonology:
            arrays["word_sounds"] = sound_codes(words.texts)
        return arrays


def _highest(values: Array, count: int) -> list[int]:
    """The rows with the highest values, in their own order."""
    return sorted(np.argsort(-values, kind="stable")[:count].tolist())


def _placed(prefix: str, features: Array, found: Words | Regions) -> dict[str, Array]:
    return {
        f"{prefix}_features": features.astype(np.float32),
        f"{prefix}_boxes": found.boxes / np.array([found.width, found.height] * 2, np.float32),
        f"{prefix}_mask": np.ones(len(features), bool),
    }


def _checked(features: Array, width: int, role: str) -> Array:
    if len(features) and features.shape[1] != width:
        raise MissingFeatures(
            f"this photo's {role} features are {features.shape[1]} wide, "
            f"but the captioner takes {width}"
        )
    return features.reshape(-1, width) if len(features) else np.zeros((0, width), np.float32)


def _unit(rows: Array) -> Array:
    rows = rows.astype(np.float32)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12))


def _not_empty(array: Array) -> Array:
    return array if len(array) else np.zeros((1, *array.shape[1:]), array.dtype)
