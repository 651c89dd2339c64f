"""Runs the recogniser's graph on line crops of any length."""

from pathlib import Path

import numpy as np

from signqa.graph import Array, Graph
from signqa.reading.ctc import Decoded, best_path
from signqa.runtime import Runtime

_COLUMN = 4  # pixels
_PART = 1536
_CONTEXT = 128  # what a part also sees on each side, so that no letter is cut


class LineRecogniser:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._graph = Graph(path, runtime)

    def recognise(self, crops: list[Array]) -> list[Decoded]:
        """Long lines go in overlapping parts, which bounds the memory that they take."""
        starts = [range(0, crop.shape[1], _PART) for crop in crops]
        feeds = [
            {"crops": crop[:, max(start - _CONTEXT, 0) : start + _PART + _CONTEXT]}
            for crop, own in zip(crops, starts, strict=True)
            for start in own
        ]
        outputs = iter(self._graph.run(feeds))

        def next_part(start: int) -> Array:
            return next(outputs)[0][min(start, _CONTEXT) // _COLUMN :][: _PART // _COLUMN]

        return [best_path(np.concatenate([next_part(start) for start in own])) for own in starts]
