"""Google's ViT."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from benchmarks.vision_parts.sides import Side, stage_side
from signqa.backends.graph import CORES, Array
from signqa.runtime import CPU
from signqa.vision.encoder import VisionEncoder

NAME = "google/vit-base-patch16-224"
PHOTOS = 6 * CORES


def export(folder: Path) -> None:
    from export.command import vit

    vit(NAME, folder)


def onnx(folder: Path) -> Side:
    return stage_side(VisionEncoder(folder, CPU), "tokens")


def pytorch(folder: Path) -> Side:
    from export.vit import load_vit

    checkpoint = load_vit(NAME)
    checkpoint.model.set_attn_implementation("sdpa")  # the default

    def run(images: Sequence[Array]) -> list[Array]:
        inputs = checkpoint.processor(list(map(Image.fromarray, images)), return_tensors="pt")
        return list(checkpoint.model(**inputs).last_hidden_state.numpy())

    return run
