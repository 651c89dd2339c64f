"""Finds and reads one photo's words with SwinTextSpotter's three networks."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from featurestore.words import Words
from signqa.backends.base import Feed
from signqa.backends.graph import Array
from signqa.spotting import alphabet
from signqa.spotting.polygons import distinct, outline
from signqa.spotting.spec import (
    DETECTOR,
    MAX_SYMBOLS,
    RECOGNISER,
    SELECTED,
    STEP,
    STRIDE,
    SpotterSpec,
)

# By graph name, a function like `Session.run`.
Networks = Mapping[str, Callable[..., dict[str, Any]]]

_WORDS_AT_ONCE = 4  # more leave the cache, and are no faster


def find_words(networks: Networks, spec: SpotterSpec, image: Array) -> Words:
    """Best first. Each photo runs alone, as padding it to another's size changes what is found."""
    height, width = image.shape[:2]
    photo = detector_feed(spec, image)
    found = networks[DETECTOR](photo, keep={"levels"})
    scores, proposals = select(found["scores"])
    boxes = found["boxes"][proposals] * np.tile((width, height) / photo["size"], 2)
    boxes = boxes.clip(0, (width, height) * 2).astype(np.float32)

    # Reading is the dear part, and neither low scores nor duplicates depend on it.
    masks = found["masks"][proposals]
    likely = range(np.count_nonzero(scores >= spec.min_score))
    outlines = {i: outline(masks[i], boxes[i]) for i in likely}
    polygons = {i: polygon for i, polygon in outlines.items() if polygon is not None}
    kept = distinct(polygons)

    texts: dict[int, str] = {}
    det_features = found["features"][proposals]
    rec_features = np.zeros_like(det_features)
    for start in range(0, len(kept), _WORDS_AT_ONCE):
        rows = kept[start : start + _WORDS_AT_ONCE]
        feed = recogniser_feed(photo, found, proposals, rows)
        seen = networks[RECOGNISER](feed, keep={"memory", "keys"})
        rec_features[rows] = seen["features"]
        texts.update(zip(rows, map(alphabet.decode, spell(networks, seen)), strict=True))

    # Should the model write a space, each part is a word with the whole's box.
    words = [(row, text) for row in kept for text in texts[row].split()]
    rows = [row for row, _ in words]
    numbers = (array[rows] for array in (boxes, scores, det_features, rec_features))
    return Words(
        width, height, [text for _, text in words], *numbers, polygons=[polygons[i] for i in rows]
    )


def detector_feed(spec: SpotterSpec, image: Array) -> dict[str, Array]:
    width, height = size = spec.seen_size(*image.shape[1::-1])
    resized = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
    padded = np.pad(resized, [(0, -height % STRIDE), (0, -width % STRIDE), (0, 0)])
    blocks = padded.reshape(len(padded) // STRIDE, STRIDE, -1, STRIDE, 3)
    return {"photo": blocks, "size": np.array(size, np.float32)}


def select(scores: Array) -> tuple[Array, Array]:
    """The best scores of any class, and their proposals. A proposal may come twice."""
    best = np.argsort(-scores, axis=None, kind="stable")[:SELECTED]
    return scores.ravel()[best], best // scores.shape[1]


def recogniser_feed(
    photo: Mapping[str, Array], found: Mapping[str, Any], proposals: Array, rows: list[int]
) -> Feed:
    """The words in those `rows` of the selected `proposals` attend to all the rest of them."""
    own = proposals[rows]
    return {
        "levels": found["levels"],
        "size": photo["size"],
        "selected": found["features"][proposals],
        "queries": found["features"][own],
        "boxes": found["boxes"][own],
        "masks": found["masks"][own],
    }


def first_step(seen: Mapping[str, Any]) -> dict[str, Any]:
    count, _, width = seen["keys"].shape
    return {
        "memory": seen["memory"],
        "keys": seen["keys"],
        "symbols": np.full(count, alphabet.END, np.int64),
        "state": np.zeros((count, width), np.float32),
    }


def spell(networks: Networks, seen: Mapping[str, Any]) -> list[list[int]]:
    """Each word's symbols, greedily, until all the words have ended."""
    feed = first_step(seen)
    words: list[list[int]] = [[] for _ in feed["symbols"]]
    going = np.ones(len(words), bool)
    for _ in range(MAX_SYMBOLS):
        step = networks[STEP](feed)
        symbols = step["logits"].argmax(1)
        going &= symbols != alphabet.END
        if not going.any():
            break
        for row in np.flatnonzero(going):
            words[row].append(int(symbols[row]))
        feed |= {"symbols": symbols, "state": step["next_state"]}
    return words
