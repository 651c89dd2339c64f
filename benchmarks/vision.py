"""The ViT and region stages beside transformers in eager PyTorch, on the same decoded photos.

Both sides resize, and use every core. The last line of output is the table in JSON.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.common import add_gold_arguments, load_photos, report
from export.detr import detr_outputs, load_detr, save_detr
from export.parity import relative_error
from export.vit import load_vit, save_vit, vit_outputs
from signqa.graph import CORES, Array
from signqa.images import decode
from signqa.vision.encoder import VisionEncoder
from signqa.vision.regions import RegionDetector

MODELS = {
    "vision": ("google/vit-base-patch16-224", load_vit, save_vit, vit_outputs, VisionEncoder),
    "regions": ("facebook/detr-resnet-50", load_detr, save_detr, detr_outputs, RegionDetector),
}


def timed(function: Callable[[Sequence[Array]], Any], photos: Sequence[Array]) -> tuple[Any, float]:
    """The results, and photos per second."""
    start = time.perf_counter()
    return function(photos), len(photos) / (time.perf_counter() - start)


def feature_error(got: dict[str, Array], wanted: list[Array]) -> float:
    if "tokens" in got:
        return relative_error(got["tokens"], wanted[0])
    _, scores, features = wanted
    best = np.argsort(-scores.max(1))[: len(got["scores"])]
    return relative_error(got["features"], features[best])


@torch.inference_mode()
def measure(role: str, bundle: Path, photos: Sequence[Array]) -> dict[str, object]:
    name, load, _, outputs, stage_type = MODELS[role]
    checkpoint, stage = load(name), stage_type(bundle, "cpu")
    checkpoint.model.set_attn_implementation({"": "sdpa"})  # the default; not for the backbone

    def pytorch(images: Sequence[Array]) -> list[list[Array]]:
        # DETR would pad a batch to its largest photo, which is slower and changes the results.
        batches = [images] if role == "vision" else [[image] for image in images]
        results = []
        for batch in batches:
            inputs = checkpoint.processor(list(map(Image.fromarray, batch)), return_tensors="pt")
            rows = zip(*outputs(checkpoint.model, inputs.pixel_values), strict=True)
            results += [[tensor.numpy() for tensor in row] for row in rows]
        return results

    stage.extract(photos[:CORES])
    pytorch(photos[:1])
    (got, ours), (wanted, theirs) = timed(stage.extract, photos), timed(pytorch, photos)
    return {
        "model": name,
        "photos_per_second": round(ours, 2),
        "pytorch_photos_per_second": round(theirs, 2),
        "ratio": round(ours / theirs, 2),
        "lone_photo_ms": round(1000 / timed(stage.extract, photos[:1])[1]),
        "feature_error": float(f"{max(map(feature_error, got, wanted)):.1e}"),
        "kb_per_photo": sum(x.nbytes for own in got for x in own.values()) // len(got) // 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    parser.add_argument("--photos", type=int, default=12, help="how many; few are repeated")
    for role, (name, *_) in MODELS.items():
        parser.add_argument(f"--{role}", type=Path, metavar="DIR", help=f"an export of {name}")
    args = parser.parse_args()
    files = (load_photos(args) * args.photos)[: args.photos]
    photos = [decode(photo.image.read_bytes()) for photo in files]
    torch.set_num_threads(CORES)
    rows = []
    for role, (name, load, save, *_) in MODELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            if not (bundle := getattr(args, role)):
                save(load(name), bundle := Path(scratch))
            rows.append(measure(role, bundle, photos))
    report(rows)


if __name__ == "__main__":
    main()
