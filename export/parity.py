"""Compares a graph's outputs with its model's."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from signqa.backends.graph import Array
from signqa.errors import SignqaError, reason

_TOLERANCE = 1e-3


def relative_error(got: Array, wanted: Array) -> float:
    """The largest difference, as a share of the largest wanted value."""
    if got.shape != wanted.shape:
        return np.inf
    return float(np.abs(got - wanted).max() / max(np.abs(wanted).max(), 1e-30))


def require_close(got: Array, wanted: Array) -> None:
    if not (gap := relative_error(got, wanted)) <= _TOLERANCE:
        raise ValueError(f"it differs from PyTorch by {gap:.2g}")


@contextmanager
def checking(name: object) -> Iterator[None]:
    """Turns any failure into one line."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise SignqaError(f"the export of {name} failed its check: {reason(error)}") from error


def blotches(width: int, height: int, rng: np.random.Generator) -> Image.Image:
    """Plain noise would shrink to an even grey, which hides most faults."""
    colours = rng.integers(0, 256, (9, 13, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.NEAREST)
