"""Facebook's DETR."""

from pathlib import Path

from PIL import Image

from benchmarks.vision_parts.sides import Side, stage_side
from signqa.backends.graph import CORES, Array
from signqa.runtime import CPU
from signqa.vision.regions import RegionDetector

NAME = "facebook/detr-resnet-50"
PHOTOS = 3 * CORES


def export(folder: Path) -> None:
    from export.command import detr

    detr(NAME, folder)


def onnx(folder: Path) -> Side:
    return stage_side(RegionDetector(folder, CPU), "features")


def pytorch(folder: Path) -> Side:
    from export.detr import detr_outputs, load_detr

    checkpoint, spec = load_detr(NAME), RegionDetector(folder).spec
    checkpoint.model.set_attn_implementation({"": "sdpa"})  # the default; not for the backbone

    def alone(image: Array) -> Array:
        # A batch would be padded to its largest photo, which is slower and changes the results.
        pixels = checkpoint.processor(Image.fromarray(image), return_tensors="pt").pixel_values
        outputs = [x[0].numpy() for x in detr_outputs(checkpoint.model, pixels)]
        return spec.arrays(outputs, 1, 1)["features"]

    return lambda images: list(map(alone, images))
