"""Writes a trained fusing transformer as an answerer's bundle."""

from pathlib import Path

import numpy as np
import torch

from export.checkpoint_file import weights_digest
from export.fusing.checkpoint import Trained
from export.onnx_file import fp16_graph, relative_gap, run_proto, to_onnx
from signqa.backends.graph import Array
from signqa.bundle import GRAPH, write_bundle
from signqa.errors import SignqaError

_TRACED, _TRIALS = (2, 7), ((1, 3), (3, 19))  # batch and question length
_TOLERANCE = 1e-3


def save_fusing(trained: Trained, folder: Path) -> None:
    """Writes nothing unless the graph gives the model's outputs, at shapes other than traced."""
    model, rng = trained.model, np.random.default_rng(0)
    traced, *feeds = (_sample(trained, rng, *shape) for shape in (_TRACED, *_TRIALS))
    proto = to_onnx(model, _tensors(traced), 1, layers=())
    for feed, outputs in zip(feeds, run_proto(proto, feeds), strict=True):
        with torch.no_grad():
            wanted = dict.fromkeys(outputs, model(**_tensors(feed)).numpy())
        if not (gap := relative_gap(outputs, wanted)) <= _TOLERANCE:
            raise SignqaError(f"the export failed its check: it differs from PyTorch by {gap:.2g}")
    files = {GRAPH: proto.SerializeToString(), **trained.inputs.files()}
    if half := fp16_graph(proto, feeds):
        files["model.fp16.onnx"] = half
    origin, source = trained.origin, weights_digest(model, trained.origin.needs)
    write_bundle(folder, "answerer", files, origin.recipe, source, kind="mft", needs=origin.needs)


def _sample(trained: Trained, rng: np.random.Generator, batch: int, words: int) -> dict[str, Array]:
    spec, pieces = trained.inputs.spec, trained.inputs.tokenizer.spec
    ids = rng.integers(pieces.size, size=(batch, min(words, pieces.limit)))
    ids[:, 0], ids[1:, -2:] = pieces.start, pieces.pad
    layers = rng.normal(size=(batch, len(spec.pairs), spec.image_tokens, spec.image_width))
    return {"ids": ids, "layers": layers.astype(np.float16)}


def _tensors(feed: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in feed.items()}
