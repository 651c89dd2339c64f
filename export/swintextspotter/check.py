"""Compares each graph with the model, on the model's own inputs to it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from export.parity import blotches, require_close
from export.swintextspotter.eager import eager_networks
from export.swintextspotter.model import SwinTextSpotter
from signqa.backends.graph import CORES, Array, open_session
from signqa.runtime import CPU
from signqa.spotting.finding import detector_feed, first_step, recogniser_feed, select
from signqa.spotting.spec import DETECTOR, RECOGNISER, STEP, SpotterSpec

# Width, height and words, none of them as traced. Tracing can freeze any of the three.
_TRIALS = (225, 430, 4), (470, 30, 1)


class Call(NamedTuple):
    graph: str
    feed: Mapping[str, Any]
    outputs: dict[str, Array]


def model_calls(model: SwinTextSpotter, width: int, height: int, words: int) -> Iterator[Call]:
    """What the model is given and returns for a test photo, through two steps of spelling."""
    networks, rng = eager_networks(model), np.random.default_rng(0)
    spec = SpotterSpec(short_side=min(width, height), long_side=max(width, height))
    photo = detector_feed(spec, np.asarray(blotches(width, height, rng)))
    yield Call(DETECTOR, photo, found := networks[DETECTOR](photo))
    _, proposals = select(found["scores"])
    rows = [row % len(proposals) for row in range(words)]
    feed = recogniser_feed(photo, found, proposals, rows)
    yield Call(RECOGNISER, feed, seen := networks[RECOGNISER](feed))
    yield Call(STEP, feed := first_step(seen), step := networks[STEP](feed))
    feed = {**feed, "symbols": step["logits"].argmax(1), "state": step["next_state"]}
    yield Call(STEP, feed, networks[STEP](feed))


def check_graphs(graphs: Mapping[str, Path], model: SwinTextSpotter) -> None:
    sessions = {name: open_session(path, CPU, CORES) for name, path in graphs.items()}
    for trial in _TRIALS:
        for graph, feed, wanted in model_calls(model, *trial):
            for name, got in sessions[graph].run(feed).items():
                require_close(got, wanted[name])
