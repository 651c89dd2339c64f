"""Writes SwinTextSpotter as a reader bundle, once its graphs have passed their check."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn

from export.checkpoint_file import weights_digest
from export.onnx_file import trace
from export.parity import checking
from export.swintextspotter.check import Call, check_graphs, model_calls
from export.swintextspotter.model import SwinTextSpotter
from export.swintextspotter.winograd import with_winograd
from signqa.bundle import write_bundle
from signqa.spotting.spec import GRAPHS, KIND, SPEC, SpotterSpec

_TRACED = 310, 280, 3  # width, height and words; an axis of length one would be fixed
_PER_WORD = "queries", "boxes", "masks", "memory", "keys", "symbols", "state"
_AXES = {"photo": {0: "rows", 2: "columns"}, "levels": {0: "cells"}}
_AXES |= {name: {0: "words"} for name in _PER_WORD}


class _Method(nn.Module):
    """The exporter takes only `forward`."""

    def __init__(self, model: SwinTextSpotter, name: str) -> None:
        super().__init__()
        self.model, self.forward = model, getattr(model, name)


def save_spotter(model: SwinTextSpotter, spec: SpotterSpec, name: str, folder: Path) -> None:
    with TemporaryDirectory() as scratch, checking(name):
        calls = {call.graph: call for call in model_calls(model, *_TRACED)}
        graphs = {graph: Path(scratch, f"{graph}.onnx") for graph in GRAPHS}
        faster = with_winograd(model)
        for graph, path in graphs.items():
            path.write_bytes(_traced(faster, calls[graph]))
        check_graphs(graphs, model)
        files = {path.name: path.read_bytes() for path in graphs.values()}
    files[SPEC] = spec.model_dump_json(indent=2).encode()
    write_bundle(folder, "reader", files, {"model": name}, weights_digest(model, KIND), kind=KIND)


def _traced(model: SwinTextSpotter, call: Call) -> bytes:
    inputs = {name: torch.tensor(array) for name, array in call.feed.items()}
    proto = trace(_Method(model, call.graph), inputs, _AXES, list(call.outputs))
    return bytes(proto.SerializeToString())
