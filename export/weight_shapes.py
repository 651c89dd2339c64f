"""Reads a network's sizes off its weights.

A size that they do not show keeps its default, so that strict loading can name what is wrong.
"""

from collections.abc import Mapping

from torch import Tensor


class Shapes:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._shapes = {name: tensor.shape for name, tensor in weights.items()}

    def side(self, name: str, axis: int, default: int) -> int:
        shape = self._shapes.get(name, ())
        return (shape[axis] if axis < len(shape) else 0) or default

    def count(self, module: str, default: int) -> int:
        """How many of that module's children have weights."""
        prefix = f"{module}."
        inside = (name.removeprefix(prefix) for name in self._shapes if name.startswith(prefix))
        return len({name.split(".")[0] for name in inside}) or default
