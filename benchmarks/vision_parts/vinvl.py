"""VinVL X152-C4 with seeded random weights."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.vision_parts.sides import Side, stage_side
from signqa.backends.graph import CORES, Array
from signqa.runtime import CPU
from signqa.vision.regions import RegionDetector

NAME = "VinVL X152-C4"
PHOTOS = 2 * CORES


def export(folder: Path) -> None:
    import torch

    from benchmarks.vision_parts.seeded_vinvl import seeded_checkpoint
    from export.vinvl.command import vinvl
    from export.vinvl.model import Sizes

    torch.save(seeded_checkpoint(Sizes()), folder / "model.pth")
    vinvl(folder / "model.pth", folder / "bundle")


def onnx(folder: Path) -> Side:
    return stage_side(RegionDetector(folder / "bundle", CPU), "features")


def pytorch(folder: Path) -> Side:
    import torch

    from export.vinvl.checkpoint import load_vinvl

    model, spec = load_vinvl(folder / "model.pth"), RegionDetector(folder / "bundle").spec

    def run(images: Sequence[Array]) -> list[Array]:
        found = model([torch.tensor(spec.resizing.apply(image)) for image in images])
        return [spec.arrays([x.numpy() for x in own], 1, 1)["features"] for own in found]

    return run
