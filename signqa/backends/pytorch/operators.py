"""The table of ONNX operators, with those that work element by element or reduce.

A function takes a node's inputs in order, and its attributes by name.
"""

from collections.abc import Callable, Collection
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from onnx import helper
from torch import Tensor
from torch.nn import functional

from signqa.errors import BadBundle

Function = TypeVar("Function", bound=Callable[..., Any])


class Operator(NamedTuple):
    function: Callable[..., Any]
    as_lists: Collection[int] = ()  # the inputs that it takes as Python numbers
    contents_read: int | None = None  # inputs past this count give only their shape or type
    waits: bool = False  # whether the host has to see values on the device


OPERATORS: dict[str, Operator] = {}


def operator(name: str, *as_lists: int, **traits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS[name] = Operator(function, as_lists, **traits)
        return function

    return register


def expect(supported: bool, what: str) -> None:
    if not supported:
        raise BadBundle(f"only --backend onnx can run {what}")


def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def dtype_of(element: int) -> torch.dtype:
    return torch_type(helper.tensor_dtype_to_np_dtype(element))


def _plain(function: Callable[..., Tensor]) -> Operator:
    return Operator(lambda *inputs: function(*inputs))


def _reduction(function: Callable[..., Tensor]) -> Operator:
    def apply(
        x: Tensor, axes: list[int] | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if not axes and noop_with_empty_axes:
            return x
        return function(x, dim=axes or list(range(x.ndim)), keepdim=bool(keepdims)).to(x.dtype)

    return Operator(apply, (1,))


def _search(function: Callable[..., Tensor]) -> Operator:
    def apply(x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
        return function(x, axis, bool(keepdims))

    return Operator(apply)


_SAME_NAME = """
    Abs Add Ceil Cos Erf Exp Floor IsNaN Log MatMul Mul Neg Reciprocal Relu Round Sigmoid Sign Sin
    Sqrt Sub Tanh Where"""
_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name.lower()) for name in _SAME_NAME.split()},
    "And": torch.logical_and,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Max": lambda *inputs: reduce(torch.maximum, inputs),
    "Min": lambda *inputs: reduce(torch.minimum, inputs),
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pow": lambda x, y: torch.pow(x, y).to(x.dtype),
    "Softplus": functional.softplus,
    "Sum": lambda *inputs: reduce(torch.add, inputs),
    "Xor": torch.logical_xor,
}
OPERATORS |= {name: _plain(function) for name, function in _PLAIN.items()}
OPERATORS |= {
    "ArgMax": _search(torch.argmax),
    "ArgMin": _search(torch.argmin),
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceLogSumExp": _reduction(torch.logsumexp),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceSum": _reduction(torch.sum),
}


@operator("Cast")
def cast(x: Tensor, to: torch.dtype, saturate: int = 1) -> Tensor:
    return x.to(to)


@operator("CastLike", contents_read=1)
def cast_like(x: Tensor, like: Tensor, saturate: int = 1) -> Tensor:
    return x.to(like.dtype)


@operator("Div")
def divide(x: Tensor, y: Tensor) -> Tensor:
    return torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc")


@operator("Mod")
def modulo(x: Tensor, y: Tensor, fmod: int = 0) -> Tensor:
    return torch.fmod(x, y) if fmod else torch.remainder(x, y)


@operator("Clip")
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else torch.maximum(x, low)
    return x if high is None else torch.minimum(x, high)


@operator("Gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return functional.gelu(x, approximate=approximate)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


@operator("Elu")
def elu(x: Tensor, alpha: float = 1) -> Tensor:
    return functional.elu(x, alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


@operator("Softmax")
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.softmax(axis)


@operator("LogSoftmax")
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.log_softmax(axis)


@operator("CumSum", 1)
def cumulate(x: Tensor, axis: int | list[int], exclusive: int = 0, reverse: int = 0) -> Tensor:
    along = int(np.ravel(axis)[0])
    sums = x.flip(along).cumsum(along).flip(along) if reverse else x.cumsum(along)
    return (sums - x if exclusive else sums).to(x.dtype)


@operator("TopK", 1)
def top(x: Tensor, k: list[int], axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    if k == [1]:  # which, unlike `topk`, gives the first of equals
        return (torch.max if largest else torch.min)(x, axis, keepdim=True)
    return x.topk(k[0], axis, bool(largest))
