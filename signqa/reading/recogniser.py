"""Runs the recogniser's graph on line crops of any length."""

from pathlib import Path

import numpy as np

from signqa.backends.graph import Array, Graph
from signqa.reading.crops import HEIGHT, WIDTH_STEP
from signqa.reading.ctc import Decoded, best_path
from signqa.runtime import Runtime

COLUMN = 4  # pixels
REC_WIDTH = 384
_FEATURES = "layer_norm"  # the backbone's three rows side by side, as the head takes them
_PART = 1536
_CONTEXT = 128  # what a part also sees on each side, so that no letter is cut
_USUAL_WIDTHS = range(2 * WIDTH_STEP, 513, WIDTH_STEP)


class LineRecogniser:
    def __init__(self, path: Path, runtime: Runtime, features: bool = False) -> None:
        self._graph = Graph(path, runtime, _FEATURES if features else None)

    def warm_up(self) -> None:
        crops = [np.zeros((HEIGHT, width, 3), np.uint8) for width in _USUAL_WIDTHS]
        self._graph.warm_up([{"crops": crop} for crop in crops], largest=8)

    def recognise(self, crops: list[Array]) -> list[Decoded]:
        """Long lines go in overlapping parts, which bounds the memory that they take."""
        starts = [range(0, crop.shape[1], _PART) for crop in crops]
        feeds = [
            {"crops": crop[:, max(start - _CONTEXT, 0) : start + _PART + _CONTEXT]}
            for crop, own in zip(crops, starts, strict=True)
            for start in own
        ]
        outputs = iter(self._graph.run(feeds))

        def next_part(start: int) -> list[Array]:
            skipped = min(start, _CONTEXT) // COLUMN
            return [output[skipped:][: _PART // COLUMN] for output in next(outputs)]

        def decode(own: range) -> Decoded:
            log_probs, *tapped = map(np.concatenate, zip(*map(next_part, own), strict=True))
            features = (rows.reshape(len(rows), -1, REC_WIDTH).mean(1) for rows in tapped)
            return best_path(log_probs, *features)

        return list(map(decode, starts))
