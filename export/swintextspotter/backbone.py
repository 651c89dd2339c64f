"""The Swin transformer and its feature pyramid, for one photo."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.swintextspotter.sizes import LEVELS, Sizes
from export.swintextspotter.windows import AREA, MASKED, WINDOW, Block, WindowAttention

PATCH = 4


class Tiling(NamedTuple):
    """Padding, shifting and cutting a map into windows is one look-up, and so is undoing it."""

    cells: Tensor  # (windows, area): which cell is at each place; padding is one past the last
    places: Tensor  # where each cell is
    masks: tuple[Tensor, ...]


def tiling(height: int, width: int, shift: int, device: torch.device) -> Tiling:
    def along(length: int) -> tuple[Tensor, Tensor, Tensor]:
        padded = (length + WINDOW - 1) // WINDOW * WINDOW
        shifted = torch.arange(0, padded, WINDOW, device=device)[:, None] + torch.arange(
            shift, WINDOW + shift, device=device
        )
        wrapped = (shifted >= padded).long()
        places = torch.arange(length, device=device) - shift
        return shifted - wrapped * padded, wrapped, places + (places < 0).long() * padded

    def grid(down: Tensor, across: Tensor) -> Tensor:
        return (down[:, None, :, None] + across[:, None]).flatten(2).flatten(0, 1)

    (rows, wrapped_down, down), (columns, wrapped_across, across) = along(height), along(width)
    beyond = height * width
    rows, columns = rows * width, columns + (columns >= width).long() * beyond
    cells = grid(rows, columns).clamp(max=beyond)
    down = down // WINDOW * (columns.shape[0] * AREA) + down % WINDOW * WINDOW
    places = (down[:, None] + across // WINDOW * AREA + across % WINDOW).flatten()
    if not shift:
        return Tiling(cells, places, ())
    # Cells that the shift brought from opposite edges are no neighbours.
    sides = grid(2 * wrapped_down, wrapped_across).float()[:, None]
    return Tiling(
        cells, places, ((sides[..., None] - sides[:, :, None]).abs().clamp(max=1) * MASKED,)
    )


class SwinBlock(Block):
    def forward(self, x: Tensor, tiles: Tiling) -> Tensor:
        windows = functional.embedding(tiles.cells, functional.pad(self.norm1(x), (0, 0, 0, 1)))
        attended = self.attn(windows, *tiles.masks).flatten(0, 1)
        return self.finish(x, functional.embedding(tiles.places, attended))


class SwinLevel(nn.Module):
    def __init__(self, width: int, depth: int, heads: int, last: bool) -> None:
        super().__init__()
        blocks = (SwinBlock(width, WindowAttention(width, heads)) for _ in range(depth))
        self.blocks = nn.ModuleList(blocks)
        if not last:
            norm, reduction = nn.LayerNorm(4 * width), nn.Linear(4 * width, 2 * width, bias=False)
            self.downsample = nn.Sequential(OrderedDict(norm=norm, reduction=reduction))

    def forward(self, x: Tensor) -> Tensor:
        """(height, width, channels)."""
        height, width, _ = shape = x.shape
        shifts = (0, WINDOW // 2)[: len(self.blocks)]
        tilings = [tiling(height, width, shift, x.device) for shift in shifts]
        x = x.flatten(0, 1)
        for index, block in enumerate(self.blocks):
            x = block(x, tilings[index % 2])
        return x.view(shape)

    def halve(self, x: Tensor) -> Tensor:
        height, width, channels = x.shape
        squares = x.view(height // 2, 2, width // 2, 2, channels).permute(0, 2, 3, 1, 4)
        merged: Tensor = self.downsample(squares.flatten(2))
        return merged


class Swin(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        embed = nn.Conv2d(3, sizes.embedding, PATCH, PATCH)
        self.patch_embed = nn.ModuleDict({"proj": embed, "norm": nn.LayerNorm(sizes.embedding)})
        self.layers = nn.ModuleList()
        for level, (depth, heads) in enumerate(zip(sizes.depths, sizes.swin_heads, strict=True)):
            width = sizes.embedding << level
            self.layers.append(SwinLevel(width, depth, heads, level == LEVELS - 1))
            self.add_module(f"norm{level}", nn.LayerNorm(width))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Sides must be multiples of 32."""
        x = self.patch_embed["norm"](self.patch_embed["proj"](pixels).permute(0, 2, 3, 1)[0])
        maps = []
        for level, layer in enumerate(self.layers):
            assert isinstance(layer, SwinLevel)
            x = layer(x)
            maps.append(self.get_submodule(f"norm{level}")(x)[None].permute(0, 3, 1, 2))
            x = layer.halve(x) if level < LEVELS - 1 else x
        return maps


class Pyramid(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.bottom_up = Swin(sizes)
        for level in range(LEVELS):
            lateral = nn.Conv2d(sizes.embedding << level, sizes.width, 1)
            self.add_module(f"fpn_lateral{level + 2}", lateral)
            self.add_module(f"fpn_output{level + 2}", nn.Conv2d(sizes.width, sizes.width, 3, 1, 1))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """The finest level first."""
        maps, above = self.bottom_up(pixels), None
        for level in reversed(range(LEVELS)):
            x = self.get_submodule(f"fpn_lateral{level + 2}")(maps[level])
            above = x if above is None else x + functional.interpolate(above, scale_factor=2.0)
            maps[level] = self.get_submodule(f"fpn_output{level + 2}")(above)
        return list(maps)
