"""The detector's stages, each of which moves every proposal's box and refines its features."""

import math

from torch import Tensor, nn
from torch.nn import functional

from export.detection_ops import apply_deltas
from export.swintextspotter.layers import DynamicConv, Interaction
from export.swintextspotter.sizes import BINS, Sizes

_DELTA_WEIGHTS = 2.0, 2.0, 1.0, 1.0
_MAX_LOG_GROWTH = math.log(100_000 / 16)


class SummarisingConv(DynamicConv):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.out_layer = nn.Linear(BINS**2 * sizes.width, sizes.width)
        self.norm3 = nn.LayerNorm(sizes.width)

    def forward(self, proposals: Tensor, cells: Tensor) -> Tensor:
        cells = super().forward(proposals, cells)
        return functional.elu(self.norm3(self.out_layer(cells.flatten(1))))


class Stage(Interaction):
    """Only the last stage's classes and masks are used, so `forward` leaves them out."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, SummarisingConv(sizes))
        self.cls_module, self.reg_module, self.mask_module = (_tower(sizes) for _ in range(3))
        self.class_logits = nn.Linear(sizes.width, sizes.classes)
        self.bboxes_delta = nn.Linear(sizes.width, 4)
        self.mask_logits = nn.Linear(sizes.width, sizes.mask_code)

    def forward(self, features: Tensor, boxes: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        features = self.among(features, features)
        features = self.refine(features, features, cells)
        deltas = self.bboxes_delta(self.reg_module(features))
        return features, apply_deltas(boxes, deltas, _DELTA_WEIGHTS, _MAX_LOG_GROWTH)


def _tower(sizes: Sizes) -> nn.Sequential:
    layers = nn.Sequential()
    for _ in range(sizes.tower_layers):
        linear = nn.Linear(sizes.width, sizes.width, bias=False)
        layers.extend([linear, nn.LayerNorm(sizes.width), nn.ELU()])
    return layers
