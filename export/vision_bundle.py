"""Writes a vision checkpoint as a bundle, once its graph has passed the check."""

import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from export.onnx_file import fp16_graph, relative_gap, run_proto, to_onnx
from export.quantise import quantised
from export.vision_check import Trial, check_graph
from export.vision_checkpoint import Checkpoint, Outputs
from signqa.bundle import GRAPH, Role, write_bundle
from signqa.errors import SignqaError
from signqa.vision.resizing import Fit, Resizing, Stretch
from signqa.vision.stage import INPUT, StageSpec

_MAX_BYTES = 2_000_000_000  # an ONNX file holds 2 GiB
_TRACED_SIZE = 160, 128
_INT8_TOLERANCE = 0.2  # of the outputs' root mean square; ViT-base is off by half of that


class _FromBytes(nn.Module):
    """Normalising in the graph sends a quarter of the bytes to the device."""

    def __init__(self, checkpoint: Checkpoint, outputs: Outputs) -> None:
        super().__init__()
        self.model, self.outputs = checkpoint.model, outputs
        self.factor, self.mean, self.deviation = (
            nn.Buffer(torch.tensor(value).float().view(-1, 1, 1))
            for value in checkpoint.normalisation
        )

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        pixels = photos.permute(0, 3, 1, 2).float() * self.factor
        return self.outputs(self.model, (pixels - self.mean) / self.deviation)


def resizing_of(checkpoint: Checkpoint) -> Resizing:
    processor = checkpoint.processor
    size, method = processor.size, processor.resample
    if processor.do_resize and not processor.do_center_crop:
        if size.shortest_edge and size.longest_edge:
            fit = Fit(short_side=size.shortest_edge, long_side=size.longest_edge)
            return Resizing(size=fit, filter=method)
        if size.width and size.height:
            return Resizing(size=Stretch(width=size.width, height=size.height), filter=method)
    raise SignqaError(
        f"cannot export {checkpoint.name}: its image processor must resize to a height and width, "
        "or to a shortest and longest edge, without cropping"
    )


def save_stage(
    checkpoint: Checkpoint,
    outputs: Outputs,
    role: Role,
    spec: StageSpec,
    folder: Path,
    int8: bool = False,
) -> None:
    """Writes nothing unless the graph gives the model's outputs."""
    if sum(weights.nbytes for weights in checkpoint.model.state_dict().values()) > _MAX_BYTES:
        raise SignqaError(f"cannot export {checkpoint.name}: its weights pass the limit of 2 GB")
    size = spec.resizing.size
    width, height = (size.width, size.height) if isinstance(size, Stretch) else _TRACED_SIZE
    free_axes = () if isinstance(size, Stretch) else (1, 2)
    photos = torch.zeros(2, height, width, 3, dtype=torch.uint8)
    network = _FromBytes(checkpoint, outputs)
    graph = to_onnx(network, {INPUT: photos}, *free_axes)
    trials = check_graph(graph, spec.resizing, checkpoint, outputs)
    files = {GRAPH: graph.SerializeToString(), **spec.files()}
    if half := fp16_graph(graph, [feed for feed, _ in trials]):
        files["model.fp16.onnx"] = half
    if int8:
        packed = quantised(network)
        if packed.state_dict().keys() != network.state_dict().keys():  # some layer is large enough
            graph = to_onnx(packed, {INPUT: photos}, *free_axes)
            if _stays_close(graph, trials):
                files["model.int8.onnx"] = graph.SerializeToString()
    write_bundle(folder, role, files, {"model": checkpoint.name}, checkpoint.digest())


def _stays_close(graph: onnx.ModelProto, trials: list[Trial]) -> bool:
    feeds, wanted = zip(*trials, strict=True)
    gap = np.max(
        [
            relative_gap(got, dict(zip(got, own, strict=True)))
            for got, own in zip(run_proto(graph, feeds), wanted, strict=True)
        ]
    )
    if not gap <= _INT8_TOLERANCE:
        logging.getLogger(__name__).warning("no int8 graph: it differs from PyTorch by %.2g", gap)
    return bool(gap <= _INT8_TOLERANCE)
