"""Loads everything before the first request."""

from dataclasses import asdict

import numpy as np

from signqa.pipeline import Pipeline
from signqa.settings import Settings


def open_pipeline(settings: Settings) -> Pipeline:
    """A pipeline whose models have each run once. Raises on a bad bundle, device or store."""
    pipeline = Pipeline(**asdict(settings))
    (reading,) = pipeline.reader.read([np.zeros((32, 32, 3), np.uint8)])
    pipeline.answerer.answer([(reading, "biển ghi gì?")])
    # Last, so that a server that cannot start makes no store.
    _ = pipeline.store
    return pipeline
