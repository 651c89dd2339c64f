"""Compares each of VinVL's graphs with its step in PyTorch, on the same inputs."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from export.onnx_file import run_proto
from export.parity import blotches, require_close
from export.vinvl.model import VinVL
from signqa.backends.graph import Array
from signqa.vision.stage import INPUT
from signqa.vision.vinvl import DESCRIBER, LABELLER, MAPS, PROPOSER

Feed = dict[str, Array]

# Photos, width, height and boxes, none of them as traced. The first has more anchors than are
# kept, and the second fewer.
_TRIALS = (1, 451, 310, 7), (3, 70, 117, 1)
# Rounding can swap two nearly equal scores, and so change which of two boxes is suppressed.
_MIN_AGREEMENT = 0.9


def check_graphs(graphs: Mapping[str, onnx.ModelProto], model: VinVL) -> list[Feed]:
    """Raises unless each graph gives its step's outputs. Returns what the describer was given."""
    propose, describe, label = model.steps()
    rng = np.random.default_rng(0)
    photos = [
        {INPUT: np.array([blotches(width, height, rng) for _ in range(count)])}
        for count, width, height, _ in _TRIALS
    ]
    pooled = []
    for trial, (got, wanted) in zip(_TRIALS, _both(graphs[PROPOSER], propose, photos), strict=True):
        *maps, boxes, found = wanted
        for pair in zip(got, maps, strict=False):
            require_close(*pair)
        for own, own_found, theirs, their_found in zip(*got[2:], boxes, found, strict=True):
            gaps = np.abs(own[own_found][:, None] - theirs[their_found]).max(-1)
            _require_most(np.concatenate([gaps.min(0), gaps.min(1)]) < 0.1, "boxes")
        pooled.append(dict(zip(MAPS, maps, strict=True), boxes=boxes[:, : trial[-1]]))
    described = []
    for feed, (got, wanted) in zip(pooled, _both(graphs[DESCRIBER], describe, pooled), strict=True):
        require_close(got[0], wanted[0])
        described.append({"boxes": feed["boxes"], "features": wanted[0]})
    # Each box twice over, which every label must suppress once.
    described.append({name: x.repeat(2, 1) for name, x in described[0].items()})
    for got, wanted in _both(graphs[LABELLER], label, described):
        for own, theirs in zip(got, wanted, strict=True):
            _require_most(np.isclose(own, theirs, rtol=1e-2, atol=1e-6), "scores")
    return pooled


@torch.no_grad()
def _both(
    graph: onnx.ModelProto, step: nn.Module, feeds: Sequence[Feed]
) -> list[tuple[list[Array], list[Array]]]:
    """The graph's outputs and the step's, for each feed."""
    pairs = []
    for feed, got in zip(feeds, run_proto(graph, feeds), strict=True):
        found = step(*map(torch.tensor, feed.values()))
        wanted = [found] if isinstance(found, Tensor) else found
        pairs.append((list(got.values()), [output.numpy() for output in wanted]))
    return pairs


def _require_most(agreed: Array, what: str) -> None:
    if not agreed.mean() >= _MIN_AGREEMENT:
        raise ValueError(f"only {agreed.mean():.0%} of its {what} are PyTorch's")
