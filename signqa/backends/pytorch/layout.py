"""Operators that make, reshape and index arrays."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signqa.backends.pytorch.operators import operator


@operator("Shape", contents_read=0)
def shape_of(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


@operator("Size", contents_read=0)
def size_of(x: Tensor) -> Tensor:
    return torch.tensor(x.numel())


@operator("ConstantOfShape", waits=True)
def filled(shape: Tensor, value: Tensor | None = None) -> Tensor:
    value = torch.zeros(()) if value is None else value.reshape(())
    return value.to(shape.device).expand(shape.tolist())


@operator("Range", waits=True)
def count(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    bounds = start.item(), limit.item(), delta.item()
    steps = max(math.ceil((bounds[1] - bounds[0]) / bounds[2]), 0)
    return (torch.arange(steps, device=start.device) * delta + start).to(start.dtype)


@operator("Reshape", 1)
def reshape(x: Tensor, shape: list[int], allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@operator("Flatten")
def flatten(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", 1)
def squeeze(x: Tensor, axes: list[int] | None = None) -> Tensor:
    return x.squeeze() if axes is None else x.squeeze(axes)


@operator("Unsqueeze", 1)
def unsqueeze(x: Tensor, axes: list[int] | int) -> Tensor:
    added = np.ravel(axes)
    for axis in sorted(added % (x.ndim + len(added))):
        x = x.unsqueeze(int(axis))
    return x


@operator("Transpose")
def transpose(x: Tensor, perm: list[int] | None = None) -> Tensor:
    return x.permute(perm or list(reversed(range(x.ndim))))


@operator("Expand", 1)
def expand(x: Tensor, shape: list[int]) -> Tensor:
    return x.expand(np.broadcast_shapes(tuple(x.shape), tuple(shape)))


@operator("Tile", 1)
def tile(x: Tensor, repeats: list[int]) -> Tensor:
    return x.repeat(repeats)


@operator("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    return torch.cat(inputs, axis)


@operator("Split", 1)
def split(x: Tensor, split: list[int] | None = None, *, num_outputs: int, axis: int = 0) -> Any:
    return torch.split(x, split or -(-x.shape[axis] // num_outputs), axis)


@operator("Slice", 1, 2, 3, 4)
def cut(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    along, strides = axes or range(len(starts)), steps or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, along, strides, strict=True):
        size = x.shape[axis]
        start, end, step = slice(start, end, step).indices(size)
        if step < 0:  # PyTorch slices only forwards
            x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
        x = x[(*[slice(None)] * (axis % x.ndim), slice(start, end, step))]
    return x


@operator("Pad", 1, 2, 3)
def pad(
    x: Tensor,
    pads: list[int],
    value: float | list[float] | None = None,
    axes: list[int] | None = None,
    mode: str = "constant",
) -> Tensor:
    sides = np.zeros((x.ndim, 2), int)
    sides[axes or slice(None)] = np.reshape(pads, (2, -1)).T
    flat = sides[::-1].ravel().tolist()
    if mode == "constant":
        return functional.pad(x, flat, value=np.ravel(value or 0)[0].item())
    return functional.pad(x, flat[:-4], {"edge": "replicate", "wrap": "circular"}.get(mode, mode))


@operator("Trilu", 1)
def triangle(x: Tensor, k: int = 0, upper: int = 1) -> Tensor:
    return x.triu(k) if upper else x.tril(k)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    picked = x.index_select(axis, indices.reshape(-1) % x.shape[axis])
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x.gather(axis, indices.long() % x.shape[axis])


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    # With one more axis no index is a scalar, which PyTorch would fetch to the host.
    indices = indices[None]
    batches = [
        torch.arange(n, device=x.device).view(n, *[1] * (indices.ndim - 3 - axis))
        for axis, n in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batches, *indices.unbind(-1))][0]


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    adds = {"none": False, "add": True}[reduction]
    return x.clone().index_put_(indices[None].unbind(-1), updates[None], adds)


@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    indices = indices.long() % x.shape[axis]
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    kinds = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return x.scatter_reduce(axis, indices, updates, kinds[reduction])


@operator("NonZero", waits=True)
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T
