"""RoIAlign over the whole pyramid, which lies in one table with a row per cell.

A box's level then only changes which rows it reads. So every shape is fixed, where one
`roi_align` a level would need either boxes sorted by level or four times the work.
"""

import torch
from torch import Tensor
from torch.nn import functional

from export.swintextspotter.backbone import PATCH
from export.swintextspotter.sizes import LEVELS
from signqa.spotting.spec import STRIDE

_SAMPLES = 2  # along a bin's side
_LEVEL_AREAS = [side**2 for side in (112.0, 224.0, 448.0)]  # where levels 1 to 3 start


def as_table(maps: list[Tensor]) -> Tensor:
    return torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in maps])


def pool(levels: Tensor, size: Tensor, boxes: Tensor, bins: int) -> Tensor:
    """(boxes, bins², channels), aligned. `size` is the photo's width and height, unpadded."""
    strides = levels.new_tensor([PATCH << level for level in range(LEVELS)])[:, None]
    shapes = (size / STRIDE).ceil() * STRIDE / strides
    counts = (shapes[:, 0] * shapes[:, 1]).long()
    sides = boxes[:, 2:] - boxes[:, :2]
    level = (sides[:, :1] * sides[:, 1:] >= boxes.new_tensor(_LEVEL_AREAS)).long().sum(1)
    stride, shape, first = strides[level], shapes[level], (counts.cumsum(0) - counts)[level]

    # Both axes at once: box, axis, bin, sample.
    steps = (torch.arange(bins * _SAMPLES).to(boxes).view(bins, -1) + 0.5) / (bins * _SAMPLES)
    points = (boxes[:, :2] / stride - 0.5)[..., None, None] + (sides / stride)[
        ..., None, None
    ] * steps
    last = shape[..., None, None] - 1
    shares = ((points >= -1) & (points <= last + 1)).to(boxes) / _SAMPLES
    points = points.clamp(min=0).minimum(last)
    before = points.floor()
    taps = torch.cat([before, (before + 1).minimum(last)], 3).long()
    past = (points - before) * shares
    weights = torch.cat([shares - past, past], 3)

    rows = taps[:, 1] * shape[:, :1, None].long() + first[:, None, None]
    per_bin = (2 * _SAMPLES) ** 2
    cells = (rows[:, :, None, :, None] + taps[:, 0, None, :, None]).view(-1, per_bin)
    weights = (weights[:, 1, :, None, :, None] * weights[:, 0, None, :, None]).view(-1, per_bin)
    if torch.onnx.is_in_onnx_export():  # which would turn a bag into a loop
        pooled = weights[:, None] @ functional.embedding(cells, levels)
    else:
        pooled = functional.embedding_bag(cells, levels, mode="sum", per_sample_weights=weights)
    return pooled.view(-1, bins**2, levels.shape[1])
