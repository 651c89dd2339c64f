"""Operators that are a network's layers."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from signqa.backends.pytorch.operators import expect, operator

Ints = list[int] | None


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.T if transA else a, b.T if transB else b
    return a @ b * alpha if c is None else torch.addmm(c, a, b, beta=beta, alpha=alpha)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *inputs)


@operator("QuantizeLinear")
def quantise(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    limits = torch.iinfo(zero.dtype)
    return ((x / scale).round() + zero).clamp(limits.min, limits.max).to(zero.dtype)


@operator("MatMulIntegerToFloat")
def integer_product(a: Tensor, b: Tensor, step: Tensor, scales: Tensor, zero: Tensor) -> Tensor:
    """In floating point, so that a bundle with only an 8-bit graph runs too."""
    return (a.float() - zero) @ b.float() * (step * scales)


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


@operator("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return functional.rms_norm(x, x.shape[axis:], scale.to(x.dtype), epsilon).to(scale.dtype)


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    return functional.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
) -> Tensor:
    if joined := query.ndim == 3:
        query, key, value = (
            torch.unflatten(x, 2, (heads, -1)).transpose(1, 2)
            for x, heads in ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
        )
    grouped = query.shape[1] != key.shape[1]
    mixed = functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=grouped
    )
    return mixed.transpose(1, 2).flatten(2) if joined else mixed


@operator("Conv")
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
    transposed: bool = False,
) -> Tensor:
    ones, even = [1] * (x.ndim - 2), [0] * (x.ndim - 2)
    strides, dilations, extra = strides or ones, dilations or ones, output_padding or even
    if transposed:
        expect(not auto_pad.startswith("SAME"), f"ConvTranspose with {auto_pad}")
    else:
        reach = [(n - 1) * gap + 1 for n, gap in zip(weight.shape[2:], dilations, strict=True)]
        x, even = _padded(x, auto_pad, pads, reach, strides, 0)
    x = torch.convolution(x, weight, bias, strides, even, dilations, transposed, extra, group)
    return functional.pad(x, [-n for n in _sides(pads)]) if transposed and pads and any(pads) else x


operator("ConvTranspose")(partial(convolve, transposed=True))


@operator("MaxPool")
def max_pool(
    x: Tensor,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
) -> Tensor:
    strides = strides or [1, 1]
    x, even = _padded(x, auto_pad, pads, kernel_shape, strides, -math.inf)
    return torch.max_pool2d(x, kernel_shape, strides, even, dilations or [1, 1], bool(ceil_mode))


@operator("AveragePool")
def average_pool(
    x: Tensor,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    strides = strides or [1, 1]
    padded, even = _padded(x, auto_pad, pads, kernel_shape, strides, 0)
    expect(padded is x or bool(count_include_pad), "AveragePool with uneven padding")
    flags = bool(ceil_mode), bool(count_include_pad)
    return functional.avg_pool2d(padded, kernel_shape, strides, even, *flags)


@operator("GlobalAveragePool")
def global_pool(x: Tensor) -> Tensor:
    return x.mean(list(range(2, x.ndim)), keepdim=True)


@operator("Resize", 1, 2, 3)
def resize(
    x: Tensor,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: Ints = None,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    size, factors = (sizes[2:], None) if sizes else (None, (scales or [])[2:])
    grid = coordinate_transformation_mode
    if mode == "nearest":
        expect((grid, nearest_mode) == ("asymmetric", "floor"), f"Resize {grid}, {nearest_mode}")
        return torch.as_tensor(functional.interpolate(x, size, factors))
    expect(grid.endswith(("half_pixel", "align_corners")), f"Resize {grid}")
    corners, smooth = grid == "align_corners", bool(antialias)
    resized: Tensor = functional.interpolate(x, size, factors, f"bi{mode}", corners, None, smooth)
    return resized


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return functional.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def _padded(
    x: Tensor, auto_pad: str, pads: Ints, reach: list[int], strides: list[int], value: float
) -> tuple[Tensor, list[int]]:
    """The input, and the padding still to add. PyTorch's layers pad both ends alike."""
    axes = len(reach)
    if auto_pad.startswith("SAME"):
        sizes = zip(x.shape[2:], reach, strides, strict=True)
        totals = [max((-(-n // step) - 1) * step + span - n, 0) for n, span, step in sizes]
        less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
        pads = less + more if auto_pad == "SAME_UPPER" else more + less
    pads = pads or [0] * 2 * axes
    if pads[:axes] == pads[axes:]:
        return x, pads[:axes]
    return functional.pad(x, _sides(pads), value=value), [0] * axes


def _sides(pads: list[int]) -> list[int]:
    """From ONNX's order, all starts and then all ends, to PyTorch's."""
    axes = len(pads) // 2
    return [pads[axis + end] for axis in reversed(range(axes)) for end in (0, axes)]
