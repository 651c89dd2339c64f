"""Compares a graph and our resizing with transformers' model and image processor."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from export.vision_checkpoint import Checkpoint, Outputs
from signqa.bundle import GRAPH
from signqa.errors import SignqaError
from signqa.graph import Array
from signqa.graph import open_session as open_session
from signqa.runtime import CPU
from signqa.vision.resizing import Resizing
from signqa.vision.stage import INPUT

# Batch, width and height, none of them as traced. Tracing can freeze any of the three.
_TRIALS = (1, 451, 610), (3, 1500, 257)
_TOLERANCE = 1e-3


def check_graph(graph: bytes, resizing: Resizing, checkpoint: Checkpoint, outputs: Outputs) -> None:
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / GRAPH
        path.write_bytes(graph)
        session = open_session(path, CPU)
    rng = np.random.default_rng(0)
    for batch, width, height in _TRIALS:
        failure = f"the export of {checkpoint.name} failed its check on {batch} × {width}x{height}"
        photos = [_blotches(width, height, rng) for _ in range(batch)]
        with torch.no_grad():
            pixels = checkpoint.processor(photos, return_tensors="pt").pixel_values
            wanted = outputs(checkpoint.model, pixels)
        feed = {INPUT: np.stack([resizing.apply(np.asarray(photo)) for photo in photos])}
        try:
            pairs = zip(session.run(feed).values(), wanted, strict=True)
            gap = np.max([relative_error(got, want.numpy()) for got, want in pairs])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise SignqaError(f"{failure}: {' '.join(str(error).split())}") from error
        if not gap <= _TOLERANCE:
            raise SignqaError(f"{failure}: it differs from PyTorch by {gap:.2g}")


def relative_error(got: Array, wanted: Array) -> float:
    """The largest difference, as a share of the largest wanted value."""
    if got.shape != wanted.shape:
        return np.inf
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def _blotches(width: int, height: int, rng: np.random.Generator) -> Image.Image:
    """Plain noise would shrink to an even grey, which hides most faults."""
    colours = rng.integers(0, 256, (9, 13, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.NEAREST)
