"""Rounds sizes up to a few, since a GPU pays for each new shape."""

from collections.abc import Collection

import numpy as np

from signqa.backends.base import Array


def bucket(size: int, least: int = 1) -> int:
    """The smallest power of two that holds `size`, or `least` if that is more."""
    return max(least, 1 << max(size - 1, 0).bit_length())


def padded(array: Array, axes: Collection[int], least: int = 1) -> Array:
    """With zeros at the end of these axes, up to their buckets. The model must ignore them."""
    spare = [bucket(n, least) - n if axis in axes else 0 for axis, n in enumerate(array.shape)]
    return np.pad(array, [(0, count) for count in spare])
