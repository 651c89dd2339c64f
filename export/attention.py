"""Multi-head attention, in steps that export to every back end."""

import torch
from torch import Tensor

MASKED = -1e4  # float16 holds it, and its exponential is 0


def split_heads(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, -1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def affinities(queries: Tensor, keys: Tensor) -> Tensor:
    """Scaled dot products."""
    return torch.matmul(queries * keys.shape[-1] ** -0.5, keys.transpose(-1, -2))
