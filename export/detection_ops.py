"""What R-CNN detectors share. RoIAlign and NMS are plain PyTorch, and export as ONNX's own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.onnx.ops import symbolic

from signqa.backends.pytorch.boxes import pool_boxes, suppress


def apply_deltas(
    boxes: Tensor, deltas: Tensor, weights: Sequence[float], max_log_growth: float
) -> Tensor:
    """Moves each box by a share of its size, and scales it. Boxes are x1, y1, x2, y2."""
    deltas = deltas / deltas.new_tensor(weights)
    sides = boxes[..., 2:] - boxes[..., :2]
    centres = deltas[..., :2] * sides + (boxes[..., :2] + 0.5 * sides)
    halves = 0.5 * (deltas[..., 2:].clamp(max=max_log_growth).exp() * sides)
    return torch.cat([centres - halves, centres + halves], -1)


def roi_align(
    maps: Tensor, boxes: Tensor, size: int, scale: float, *, samples: int, aligned: bool
) -> Tensor:
    """From maps (B, C, H, W) and boxes (B, K, 4) to (B, K, C, size, size).

    `scale` takes boxes to the maps' cells. A bin averages `samples` points along each side or,
    with 0, about one a cell. Unless `aligned`, cells are half a cell off, as in Mask R-CNN.
    """
    (photos, channels), count = maps.shape[:2], boxes.shape[1]
    owners = torch.arange(photos, device=maps.device)[:, None].expand(-1, count).flatten()
    boxes = boxes.flatten(0, 1)
    if torch.onnx.is_in_onnx_export():
        settings: dict[str, Any] = {
            "coordinate_transformation_mode": "half_pixel" if aligned else "output_half_pixel",
            "output_height": size,
            "output_width": size,
            "sampling_ratio": samples,
            "spatial_scale": float(scale),
        }
        shape = boxes.shape[0], channels, size, size
        pooled = symbolic(
            "RoiAlign", (maps, boxes, owners), settings, dtype=maps.dtype, shape=shape
        )
    else:
        pooled = pool_boxes(maps, boxes, owners, size, scale, samples, aligned)
    return pooled.reshape(photos, count, channels, size, size)


def nms(boxes: Tensor, scores: Tensor, overlap: float, limit: int) -> Tensor:
    """Which boxes (B, N, 4) each class keeps, given scores (B, C, N), as a mask of that shape.

    A class keeps its best `limit` boxes whose IoU with each better one is at most `overlap`.
    Of equal scores, the first wins.
    """
    if torch.onnx.is_in_onnx_export():
        # How many are chosen is known only at run time: nothing may use the sizes stated here.
        settings = torch.tensor([limit]), torch.tensor([overlap])
        inputs = boxes, scores, *settings
        chosen = symbolic("NonMaxSuppression", inputs, dtype=torch.int64, shape=(2, 3))
        count = symbolic("Shape", (chosen,), {"end": 1}, dtype=torch.int64, shape=(1,))
        ones = symbolic("Expand", (scores.new_ones(1), count), dtype=scores.dtype, shape=(2,))
        marks = torch.zeros_like(scores), chosen, ones
        return symbolic("ScatterND", marks, dtype=scores.dtype, shape=scores.shape) > 0
    return suppress(boxes, scores, overlap, limit)
