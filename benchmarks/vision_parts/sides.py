"""A side of the comparison: a function from photos to each one's features."""

from collections.abc import Callable, Sequence
from typing import Any

from signqa.backends.graph import Array
from signqa.vision.stage import ArrayStage

Side = Callable[[Sequence[Array]], list[Array]]


def stage_side(stage: ArrayStage[Any], key: str) -> Side:
    return lambda photos: [arrays[key] for arrays in stage.extract(photos)]
