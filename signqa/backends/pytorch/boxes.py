"""RoIAlign and NMS, which PyTorch lacks. The detectors' own modules use these too."""

import torch
from torch import Tensor
from torch.nn import functional

from signqa.backends.pytorch.operators import expect, operator


@operator("RoiAlign", waits=True)
def roi_align_node(
    maps: Tensor,
    boxes: Tensor,
    owners: Tensor,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> Tensor:
    expect(mode == "avg" and output_height == output_width, "RoiAlign but for square means")
    aligned = coordinate_transformation_mode == "half_pixel"
    return pool_boxes(maps, boxes, owners, output_height, spatial_scale, sampling_ratio, aligned)


@operator("NonMaxSuppression", 2, 3, waits=True)
def nms_node(
    boxes: Tensor, scores: Tensor, limit: list[int], overlap: list[float], center_point_box: int = 0
) -> Tensor:
    """For each box that is kept, its photo, class and place. A class's best come first."""
    expect(not center_point_box, "NonMaxSuppression on centres")
    order = scores.argsort(dim=-1, descending=True, stable=True)
    photo, label, rank = suppress(boxes, scores, overlap[0], limit[0]).gather(-1, order).nonzero().T
    return torch.stack([photo, label, order[photo, label, rank]], 1)


def pool_boxes(
    maps: Tensor,
    boxes: Tensor,
    owners: Tensor,
    size: int,
    scale: float,
    samples: int,
    aligned: bool,
) -> Tensor:
    """From maps (B, C, H, W), boxes (K, 4) and the map that each lies on, to (K, C, size, size)."""
    channels, height, width = maps.shape[1:]
    if not len(boxes):
        return maps.new_zeros(len(boxes), channels, size, size)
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
    return pooled.view(len(boxes), size, size, channels).permute(0, 3, 1, 2)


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


def suppress(boxes: Tensor, scores: Tensor, overlap: float, limit: int) -> Tensor:
    """Which boxes (B, N, 4) each class keeps, given scores (B, C, N), as a mask of that shape."""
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
