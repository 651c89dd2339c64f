"""The bundled answerer with its network in eager PyTorch: the baseline for speed."""

from collections.abc import Mapping, Sequence

import torch

from export.bundles import load_answerer
from signqa.answering.answerer import Answerer
from signqa.backends.graph import Array


class EagerGraph:
    """Stands in for a `Graph`, an item at a time."""

    fixed_shapes = False

    def __init__(self) -> None:
        self.model = load_answerer()[0]

    @torch.inference_mode()
    def run(self, items: Sequence[Mapping[str, Array]]) -> list[list[Array]]:
        feeds = ([torch.from_numpy(array)[None] for array in item.values()] for item in items)
        return [[output[0].numpy() for output in self.model(*feed)] for feed in feeds]


def eager_answerer() -> Answerer:
    answerer = Answerer()
    answerer._graph = EagerGraph()
    return answerer
