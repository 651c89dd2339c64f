"""Beam search, with the rules of transformers' `generate` at its defaults."""

import numpy as np

from signqa.backends.graph import Array
from signqa.generating.layout import Node


class Beams:
    """`tokens` and `score`, its log probability, are set at the end, as any beam may win."""

    def __init__(self, start: int, eos: int, limit: int, width: int) -> None:
        self.tokens: list[int] = []
        self.score = 0.0
        self.steps = self.drafted = self.accepted = 0
        self.rows_needed = limit * width
        self._eos, self._limit, self._width = eos, limit, width
        self._running, self._sums = [Node(start, None)], [0.0]
        self._finished: list[tuple[float, Node]] = []  # by the mean score of a token, best first

    def propose(self, worth: float) -> list[Node]:
        return self._running

    def advance(self, best: Array, scores: Array) -> bool:
        self.steps += 1
        width, parents = self._width, self._running
        sums = scores + np.array(self._sums, np.float32)[:, None]
        self._running, self._sums = [], []
        # Twice the width leaves enough to go on with, even if every beam ends here.
        for rank, place in enumerate(np.argsort(-sums, None, "stable")[: 2 * width].tolist()):
            node = Node(int(best.flat[place]), parents[place // best.shape[1]])
            if node.token == self._eos or self.steps == self._limit:
                if rank < width:
                    self._finished.append((float(sums.flat[place]) / self.steps, node))
            elif len(self._running) < width:
                self._running.append(node)
                self._sums.append(float(sums.flat[place]))
        self._finished = sorted(self._finished, key=lambda pair: -pair[0])[:width]
        if self._running and (
            len(self._finished) < width or self._sums[0] / self.steps > self._finished[-1][0]
        ):
            return False
        mean, last = self._finished[0]
        self.tokens = [node.token for node in last.lineage()[1:]]
        self.score = mean * len(self.tokens)
        return True
