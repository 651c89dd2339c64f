"""Lets the exporter trace a function whose inputs differ from model to model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

from torch import Tensor, nn

Function = Callable[[Mapping[str, Tensor]], Iterable[Tensor]]


class NamedInputs(nn.Module):
    """Takes a tensor for each of `names`, and calls a `function` of the `model`'s weights."""

    def __init__(self, model: nn.Module, function: Function, names: Sequence[str]) -> None:
        super().__init__()
        self.model = model

        def forward(*values: Tensor) -> tuple[Tensor, ...]:
            return tuple(function(dict(zip(names, values, strict=True))))

        # The exporter matches axes to named arguments.
        named: Any = forward
        named.__signature__ = Signature([Parameter(x, Parameter.POSITIONAL_ONLY) for x in names])
        self.forward = named
