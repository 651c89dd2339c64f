"""VinVL's inference in three steps, each of which becomes a graph.

Boxes are x1, y1, x2, y2 in pixels of the resized photo, and include their last row and column.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.detection_ops import apply_deltas, nms, roi_align

PROPOSALS = 300

_BGR_MEAN = 103.53, 116.28, 123.675
_STRIDE = 16
_CANDIDATES = 6000
_PROPOSAL_OVERLAP, _LABEL_OVERLAP = 0.7, 0.3
_MAX_LOG_GROWTH = math.log(1000 / 16)
_POOLED = 14
_NO_SCORE = -1e30


def _outer(boxes: Tensor) -> Tensor:
    """Boxes by their outer edges, whose differences are the sides."""
    return boxes + boxes.new_tensor([0, 0, 1, 1])


class Proposer(nn.Module):
    """From RGB bytes (B, H, W, 3) to two feature maps, and boxes that may hold an object.

    The last output tells which boxes are real, as a small photo may have too few.
    """

    def __init__(self, body: nn.Module, rpn: Any, project: nn.Module) -> None:
        super().__init__()
        self.body, self.rpn, self.project = body, rpn, project

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        pixels = photos.float().flip(-1) - torch.tensor(_BGR_MEAN, device=photos.device)
        maps = self.body(pixels.permute(0, 3, 1, 2).contiguous())
        scores, boxes = self.candidates(maps)
        last = torch.stack([torch.scalar_tensor(photos.shape[axis] - 1) for axis in (2, 1, 2, 1)])
        return maps, self.project(maps), *self.choose(scores, boxes.clamp(min=0).minimum(last))

    def candidates(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """A logit and a box for each anchor of each cell."""
        head, anchors = self.rpn.head, self.rpn.anchor_generator.cell_anchors.get_buffer("0")
        hidden = head.conv(maps).relu_()
        scores = head.cls_logits(hidden).permute(0, 2, 3, 1)
        deltas = head.bbox_pred(hidden).permute(0, 2, 3, 1).unflatten(-1, (-1, 4))
        rows, columns = (torch.arange(side, device=maps.device) for side in maps.shape[2:])
        y, x = torch.meshgrid(rows * _STRIDE, columns * _STRIDE, indexing="ij")
        placed = torch.stack([x, y, x, y], -1)[:, :, None] + anchors
        boxes = apply_deltas(_outer(placed), deltas, (1, 1, 1, 1), _MAX_LOG_GROWTH)
        return scores.flatten(1), (boxes - boxes.new_tensor([0, 0, 1, 1])).flatten(1, 3)

    @staticmethod
    def choose(scores: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        # With this padding, every later shape is fixed.
        scores = functional.pad(scores, (0, _CANDIDATES), value=_NO_SCORE)
        boxes = functional.pad(boxes, (0, 0, 0, _CANDIDATES))
        scores, best = _first(scores, _CANDIDATES)
        boxes = boxes.gather(1, best[..., None].expand(-1, -1, 4))
        kept = nms(_outer(boxes), scores[:, None], _PROPOSAL_OVERLAP, PROPOSALS)[:, 0]
        scores, best = _first(scores.where(kept, _NO_SCORE), PROPOSALS)
        return boxes.gather(1, best[..., None].expand(-1, -1, 4)), scores > _NO_SCORE


def _first(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best of each row. ONNX's TopK keeps equal scores in order, and PyTorch's does not."""
    if torch.onnx.is_in_onnx_export():
        return scores.topk(count)
    values, places = scores.sort(descending=True, stable=True)
    return values[:, :count], places[:, :count]


class Describer(nn.Module):
    """From the maps and boxes (B, K, 4) to features (B, K, D).

    Pooling and a 1x1 convolution can change places. So the head's first convolution runs once on
    the whole map, which has a thirtieth of the positions that 300 pooled boxes have.
    """

    def __init__(self, blocks: Any) -> None:
        super().__init__()
        self.blocks = blocks

    def forward(self, maps: Tensor, projected: Tensor, boxes: Tensor) -> Tensor:
        first, *rest = self.blocks
        x: Tensor = first.finish(pool(maps, boxes), pool(projected, boxes))
        for block in rest:
            x = block(x)
        return functional.adaptive_avg_pool2d(x, 1).reshape(*boxes.shape[:2], -1)


def pool(maps: Tensor, boxes: Tensor) -> Tensor:
    return roi_align(maps, boxes, _POOLED, 1 / _STRIDE, samples=0, aligned=False).flatten(0, 1)


class Labeller(nn.Module):
    """From boxes and features to a score for each label, and for each attribute of the best one.

    A label's score is 0 where a better box of that label overlaps, and for the background.
    """

    def __init__(self, classify: nn.Module, attribute: Any) -> None:
        super().__init__()
        self.classify, self.attribute = classify, attribute

    def forward(self, boxes: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.classify(features).softmax(-1)[..., 1:]
        kept = nms(_outer(boxes), scores.mT, _LABEL_OVERLAP, PROPOSALS).mT
        scores = functional.pad(scores.where(kept, 0), (1, 0))
        both = torch.cat([features, self.attribute.cls_embedding(scores.argmax(-1))], -1)
        return scores, self.attribute.attr_score(self.attribute.fc_attr(both).relu()).softmax(-1)
