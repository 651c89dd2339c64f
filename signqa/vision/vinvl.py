"""Runs VinVL's three graphs, which propose boxes, describe each one and label them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

import numpy as np

from signqa.backends.graph import CORES, Array, open_session, parallel_map
from signqa.batching import batches
from signqa.bundle import Bundle
from signqa.runtime import Runtime
from signqa.vision.stage import INPUT

KIND = "vinvl"
PROPOSER, DESCRIBER, LABELLER = "proposer", "describer", "labeller"
MAPS = "maps", "projected"
# All 300 at once would take a gigabyte, and leave a lone photo to one core.
BOXES_AT_ONCE = 15

_MIN_ATTRIBUTE_SCORE = 0.05
_MAX_ATTRIBUTES = 16
_GPU_PHOTOS = 2  # one fills a GPU; the next is ready when it ends


class VinvlGraphs:
    """Thread-safe. Gives one resized photo's corners, label scores, features and attributes."""

    def __init__(self, files: Bundle, runtime: Runtime) -> None:
        self._proposer, self._describer, self._labeller = (
            open_session(files.graph(runtime, stem), runtime)
            for stem in (PROPOSER, DESCRIBER, LABELLER)
        )
        at_once = _GPU_PHOTOS if runtime.on_gpu else CORES
        self._places, self._pool = Semaphore(at_once), ThreadPoolExecutor(at_once, KIND)

    def warm_up(self, photo: Array) -> None:
        if self._proposer.fixed_shapes:
            self.run(photo)

    def run(self, photo: Array) -> list[Array]:
        with self._places:
            proposed = self._proposer.run({INPUT: photo[None]}, keep=MAPS)
            maps = {name: proposed[name] for name in MAPS}
            boxes = proposed["boxes"][proposed["found"]]

            def describe(some: list[Array]) -> Array:
                feed = maps | {"boxes": np.array([some])}
                found: Array = self._describer.run(feed)["features"][0]
                return found

            parts = parallel_map(describe, list(batches(boxes, BOXES_AT_ONCE)), self._pool)
            features = np.concatenate(parts)
            named = self._labeller.run({"boxes": boxes[None], "features": features[None]})
        size = np.array(photo.shape[1::-1] * 2, np.float32)
        return [boxes / size, named["labels"][0], features, named["attributes"][0]]


def best_attributes(scores: Array, names: list[str]) -> list[dict[str, float]]:
    """For each region's row of scores, those that VinVL keeps, best first. The first means none."""
    scores = np.where(scores > _MIN_ATTRIBUTE_SCORE, scores, 0)
    scores[:, 0] = 0
    orders = np.argsort(-scores, kind="stable")[:, :_MAX_ATTRIBUTES]
    return [
        {names[index]: round(float(row[index]), 6) for index in order if row[index]}
        for row, order in zip(scores, orders, strict=True)
    ]
