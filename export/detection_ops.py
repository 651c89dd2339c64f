"""What R-CNN detectors share. RoIAlign and NMS are plain PyTorch, and export as ONNX's own."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.onnx.ops import symbolic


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
    (photos, channels, height, width), count = maps.shape, boxes.shape[1]
    owners = torch.arange(photos, device=maps.device)[:, None].expand(-1, count).flatten()
    boxes = boxes.flatten(0, 1)
    if torch.onnx.is_in_onnx_export():
        settings: dict[str, int | float | str] = {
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
        return pooled.reshape(photos, count, channels, size, size)
    if not len(boxes):
        return maps.new_zeros(photos, count, channels, size, size)
    corners = boxes * scale - 0.5 * aligned
    starts, sides = corners[:, :2], corners[:, 2:] - corners[:, :2]
    bins = (sides if aligned else sides.clamp(min=1)) / size
    columns, across = _taps(starts[:, 0], bins[:, 0], size, samples, width)
    rows, down = _taps(starts[:, 1], bins[:, 1], size, samples, height)
    rows = (rows + owners[:, None, None] * height) * width
    # Each bin is a weighted sum of cells: box, bin's row, bin's column, tap down, tap across.
    cells = rows[:, :, None, :, None] + columns[:, None, :, None, :]
    weights = down[:, :, None, :, None] * across[:, None, :, None, :]
    used = weights != 0
    counts = used.sum((3, 4)).flatten()
    pooled = functional.embedding_bag(
        cells[used],
        maps.permute(0, 2, 3, 1).reshape(-1, channels).contiguous(),
        counts.cumsum(0) - counts,
        mode="sum",
        per_sample_weights=weights[used],
    )
    return pooled.view(photos, count, size, size, channels).permute(0, 1, 4, 2, 3)


def _taps(
    starts: Tensor, bins: Tensor, size: int, samples: int, length: int
) -> tuple[Tensor, Tensor]:
    """Along one axis, the cells that each bin of each box draws on, and their weights."""
    starts, bins = starts[:, None, None], bins[:, None, None]
    counts = torch.full_like(bins, samples) if samples else bins.ceil()
    steps = torch.arange(max(int(counts.max()), 1), device=bins.device)
    edges = starts + torch.arange(size, device=bins.device)[:, None] * bins
    points = edges + (steps + 0.5) * bins / counts.clamp(min=1)
    shares = ((steps < counts) & (points >= -1) & (points <= length)) / counts.clamp(min=1)
    points = points.clamp(0, length - 1)
    before = points.floor()
    cells = torch.cat([before, (before + 1).clamp(max=length - 1)], -1).long()
    return cells, torch.cat([(1 - (points - before)) * shares, (points - before) * shares], -1)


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
    kept = torch.zeros_like(scores, dtype=torch.bool)
    left = ~kept
    photos = torch.arange(len(boxes), device=boxes.device)[:, None]
    for _ in range(limit):
        if not left.any():
            break
        best = scores.masked_fill(~left, -torch.inf).argmax(-1, keepdim=True)
        kept |= left & torch.zeros_like(kept).scatter(-1, best, True)
        left &= ~kept & ~(_overlaps(boxes[photos, best[..., 0]], boxes) > overlap)
    return kept


def _overlaps(some: Tensor, others: Tensor) -> Tensor:
    """The IoU of each of (B, C, 4) with each of (B, N, 4)."""
    left, top, right, bottom = some[:, :, None].unbind(-1)
    x1, y1, x2, y2 = others[:, None].unbind(-1)
    widths = (right.minimum(x2) - left.maximum(x1)).clamp(min=0)
    shared = widths * (bottom.minimum(y2) - top.maximum(y1)).clamp(min=0)
    return shared / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared)
