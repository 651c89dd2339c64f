"""Google's ViT, for `benchmarks.vision`."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from benchmarks.vision import Side
from signqa.backends.graph import CORES, Array
from signqa.runtime import CPU
from signqa.vision.encoder import VisionEncoder

NAME = "google/vit-base-patch16-224"
PHOTOS = 6 * CORES


def export(folder: Path, photos: Sequence[Array]) -> None:
    from export.command import vit

    vit(NAME, folder)


def onnx(folder: Path, photos: Sequence[Array]) -> Side:
    stage = VisionEncoder(folder, CPU)
    stage.extract(photos[:CORES])
    return lambda images: [arrays["tokens"] for arrays in stage.extract(images)]


def pytorch(folder: Path, photos: Sequence[Array]) -> Side:
    from export.vit import load_vit

    checkpoint = load_vit(NAME)
    checkpoint.model.set_attn_implementation("sdpa")  # the default

    def run(images: Sequence[Array]) -> list[Array]:
        inputs = checkpoint.processor(list(map(Image.fromarray, images)), return_tensors="pt")
        return list(checkpoint.model(**inputs).last_hidden_state.numpy())

    run(photos[:1])
    return run
