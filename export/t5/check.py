"""Compares an exported bundle with PyTorch, through the code that will serve it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from export.t5.checkpoint import Trained
from export.t5.layers import cacheable
from export.t5.samples import CHECKED, run_in_pytorch, samples
from signqa.backends.graph import Array
from signqa.bundle import Bundle
from signqa.generating.encoder import Encoder
from signqa.generating.layout import Node
from signqa.generating.loop import DecodingLoop
from signqa.runtime import Runtime

# Errors as a share of the values' own spread. A wrong graph comes near to 1.
_TOLERANCES = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.2}


class _Dictation:
    """A search that feeds given tokens, a changing number at a time, and notes the outputs."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.rows_needed = len(tokens)
        self._nodes = [Node(tokens[0], None)]
        for token in tokens[1:]:
            self._nodes.append(Node(token, self._nodes[-1]))
        self.best: list[list[int]] = []
        self.scores: list[list[float]] = []

    def propose(self, worth: float) -> list[Node]:
        return self._nodes[len(self.best) :][: 1 + len(self.best) % 5]

    def advance(self, best: Array, scores: Array) -> bool:
        self.best += best.tolist()
        self.scores += scores.tolist()
        return len(self.best) == len(self._nodes)


class Check:
    @torch.no_grad()
    def __init__(self, trained: Trained) -> None:
        self._samples = samples(trained, CHECKED)
        t5, self._wanted = trained.model.t5, []
        crossing = [block.layer[1].EncDecAttention for block in t5.decoder.block]
        weight = torch.cat([cacheable(x, t5.encoder.final_layer_norm)[1] for x in crossing])
        for sample in self._samples:
            states, scores = run_in_pytorch(trained, sample)
            self._wanted.append(((states @ weight.T).numpy(), scores.numpy()))

    def run(self, folder: Path, precision: str) -> None:
        """Raises unless the graphs agree with PyTorch on a lone sample and on a padded batch."""
        bundle, runtime = Bundle("answerer", folder), Runtime("cpu", precision)
        encoder, loop = Encoder(bundle, runtime), DecodingLoop(bundle, runtime)
        for count in 1, len(self._samples):
            chosen = self._samples[:count]
            encoded = encoder.run_together([sample.arrays for sample in chosen])
            searches = [_Dictation(sample.spoken) for sample in chosen]
            for future in [
                loop.submit(*pair, bool) for pair in zip(encoded, searches, strict=True)
            ]:
                future.result()
            for got, search, (entries, scores) in zip(
                encoded, searches, self._wanted, strict=False
            ):
                difference = got.reshape(entries.shape) - entries
                _require(difference, entries.std(), precision, "encoder")
                # The tokens offered must be the likeliest, and each must have its own score.
                own = np.take_along_axis(scores, np.array(search.best), 1)
                likeliest = np.sort(scores)[:, ::-1][:, : own.shape[1]]
                difference = np.stack([own, likeliest]) - search.scores
                _require(difference, scores.std(1).mean(), precision, "decoder")


def _require(difference: Array, spread: float, precision: str, part: str) -> None:
    gap = np.sqrt(np.square(difference).mean()) / spread
    if not gap <= _TOLERANCES[precision]:
        raise ValueError(f"its {precision} {part} differs from PyTorch by {gap:.2g}")
