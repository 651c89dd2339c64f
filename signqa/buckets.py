"""Rounds sizes up to a few, since a GPU pays for each new shape."""


def bucket(size: int, least: int = 1) -> int:
    """The smallest power of two that holds `size`, or `least` if that is more."""
    return max(least, 1 << max(size - 1, 0).bit_length())
