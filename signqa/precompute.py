"""Reads every photo under some folders into the store."""

from collections.abc import Iterator, Sequence
from itertools import tee

from signqa import photos
from signqa.errors import SignqaError
from signqa.pipeline import Pipeline
from signqa.results import ReadResult


def read_sources(
    pipeline: Pipeline, sources: Sequence[str]
) -> Iterator[tuple[str, ReadResult | SignqaError]]:
    """Each photo's name and outcome, once committed. Sources are folders, files or stored ids."""
    if next(photos.find(sources), None) is None:
        raise SignqaError(f"there are no photos in {', '.join(sources)}")
    names, inputs = tee(photos.find(sources))
    return zip(names, pipeline.read_stream(inputs), strict=True)
