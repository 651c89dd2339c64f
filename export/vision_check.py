"""Compares a graph and our resizing with transformers' model and image processor."""

import numpy as np
import onnx
import torch

from export.onnx_file import run_proto
from export.parity import blotches, checking, require_close
from export.vision_checkpoint import Checkpoint, Outputs
from signqa.backends.graph import Array
from signqa.vision.resizing import Resizing
from signqa.vision.stage import INPUT

Trial = tuple[dict[str, Array], list[Array]]  # a graph's feed, and PyTorch's outputs

# Batch, width and height, none of them as traced. Tracing can freeze any of the three.
_TRIALS = (1, 451, 610), (3, 1500, 257)


def check_graph(
    graph: onnx.ModelProto, resizing: Resizing, checkpoint: Checkpoint, outputs: Outputs
) -> list[Trial]:
    """Raises unless they agree. Gives what was tried, for checking other precisions."""
    rng, trials = np.random.default_rng(0), list[Trial]()
    for batch, width, height in _TRIALS:
        photos = [blotches(width, height, rng) for _ in range(batch)]
        with torch.no_grad():
            pixels = checkpoint.processor(photos, return_tensors="pt").pixel_values
            wanted = [output.numpy() for output in outputs(checkpoint.model, pixels)]
        feed = {INPUT: np.stack([resizing.apply(np.asarray(photo)) for photo in photos])}
        trials.append((feed, wanted))
    with checking(checkpoint.name):
        found = run_proto(graph, [feed for feed, _ in trials])
        for got, (_, wanted) in zip(found, trials, strict=True):
            for pair in zip(got.values(), wanted, strict=True):
                require_close(*pair)
    return trials
