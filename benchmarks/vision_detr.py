"""Facebook's DETR, for `benchmarks.vision`."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from benchmarks.vision import Side
from signqa.backends.graph import CORES, Array
from signqa.runtime import CPU
from signqa.vision.regions import RegionDetector

NAME = "facebook/detr-resnet-50"
PHOTOS = 3 * CORES


def export(folder: Path, photos: Sequence[Array]) -> None:
    from export.command import detr

    detr(NAME, folder)


def onnx(folder: Path, photos: Sequence[Array]) -> Side:
    stage = RegionDetector(folder, CPU)
    stage.extract(photos[:CORES])
    return lambda images: [arrays["features"] for arrays in stage.extract(images)]


def pytorch(folder: Path, photos: Sequence[Array]) -> Side:
    from export.detr import detr_outputs, load_detr

    checkpoint, spec = load_detr(NAME), RegionDetector(folder).spec
    checkpoint.model.set_attn_implementation({"": "sdpa"})  # the default; not for the backbone

    def alone(image: Array) -> Array:
        # A batch would be padded to its largest photo, which is slower and changes the results.
        pixels = checkpoint.processor(Image.fromarray(image), return_tensors="pt").pixel_values
        outputs = [x[0].numpy() for x in detr_outputs(checkpoint.model, pixels)]
        return spec.arrays(outputs, 1, 1)["features"]

    alone(photos[0])
    return lambda images: list(map(alone, images))
