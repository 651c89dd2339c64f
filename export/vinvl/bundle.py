"""Writes VinVL as a regions bundle, once its graphs have passed their checks."""

from pathlib import Path

import torch

from export.checkpoint_file import weights_digest
from export.onnx_file import fp16_graph, trace
from export.parity import checking
from export.vinvl.check import check_graphs
from export.vinvl.model import VinVL
from export.vinvl.resnext import folded
from signqa.bundle import write_bundle
from signqa.vision.regions import RegionSpec
from signqa.vision.resizing import Fit, Resizing
from signqa.vision.stage import INPUT
from signqa.vision.vinvl import DESCRIBER, KIND, LABELLER, MAPS, PROPOSER

RESIZING = Resizing(size=Fit(short_side=600, long_side=1000, round_first=True))
_AXES = {
    INPUT: {0: "batch", 1: "height", 2: "width"},
    **{name: {0: "batch", 2: "rows", 3: "columns"} for name in MAPS},
    **{name: {0: "batch", 1: "count"} for name in ("boxes", "features")},
}


def save_vinvl(
    model: VinVL, labels: list[str], attributes: list[str], name: str, folder: Path
) -> None:
    # Pooling comes between this norm and its convolution, and would thin its bias at the edge.
    after_pooling = model.steps()[1].blocks[0].bn1
    propose, describe, label = folded(model, kept=after_pooling).steps()
    sizes, boxes = model.sizes, torch.zeros(2, 5, 4)
    widths = sizes.widths[2], sizes.inner[3]
    maps = {own: torch.zeros(2, width, 9, 11) for own, width in zip(MAPS, widths, strict=True)}
    photos = torch.zeros(2, 160, 128, 3, dtype=torch.uint8)
    features = torch.zeros(2, 5, sizes.widths[3])
    graphs = {
        PROPOSER: trace(propose, {INPUT: photos}, _AXES, [*MAPS, "boxes", "found"]),
        DESCRIBER: trace(describe, maps | {"boxes": boxes}, _AXES, ["features"]),
        LABELLER: trace(
            label, {"boxes": boxes, "features": features}, _AXES, ["labels", "attributes"]
        ),
    }
    with checking(name):
        feeds = check_graphs(graphs, model)
    spec = RegionSpec(resizing=RESIZING, labels=labels, attributes=attributes)
    files = {f"{stem}.onnx": graph.SerializeToString() for stem, graph in graphs.items()}
    # Most of the work is here, and no box is decided here.
    if half := fp16_graph(graphs[DESCRIBER], feeds):
        files[f"{DESCRIBER}.fp16.onnx"] = half
    source = weights_digest(model, KIND)
    write_bundle(folder, "regions", files | spec.files(), {"model": name}, source, kind=KIND)
