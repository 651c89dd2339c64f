"""Each vision model's stage beside the same network in eager PyTorch, on the same decoded photos.

Both sides resize and use every core, each in a fresh process and after a warm-up. The last line of
output is the table in JSON. A model is a module of `vision_parts` with:

- `NAME`, and `PHOTOS`, the number to time
- `export(folder)`
- `onnx(folder)` and `pytorch(folder)`, which give a `Side`
- `PHOTO`, if it must be timed on that file alone
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import add_gold_arguments, load_photos, megabytes, report
from benchmarks.vision_parts import detr, spotter, vinvl, vit
from benchmarks.vision_parts.sides import Side
from export.parity import relative_error
from signqa.backends.graph import CORES, Array
from signqa.images import decode

MODELS = {"vit": vit, "detr": detr, "vinvl": vinvl, "spotter": spotter}


class Timing(NamedTuple):
    features: list[Array]
    photos_per_second: float
    peak_mb: int
    lone_seconds: float = 0


def export(name: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted export must not be taken for a finished one next time.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        MODELS[name].export(draft)
        draft.rename(folder)


def time_onnx(name: str, folder: Path, files: Sequence[Path]) -> Timing:
    side, photos = MODELS[name].onnx(folder), [decode(file.read_bytes()) for file in files]
    side(photos[:CORES])
    timing = timed(side, photos)
    return timing._replace(lone_seconds=1 / timed(side, photos[:1]).photos_per_second)


def time_pytorch(name: str, folder: Path, files: Sequence[Path]) -> Timing:
    import torch

    torch.set_num_threads(CORES)
    with torch.inference_mode():
        side, photos = MODELS[name].pytorch(folder), [decode(file.read_bytes()) for file in files]
        side(photos[:1])
        return timed(side, photos)


def timed(side: Side, photos: Sequence[Array]) -> Timing:
    start = time.perf_counter()
    features = side(photos)
    rate = len(photos) / (time.perf_counter() - start)
    return Timing(features, rate, megabytes(resource.getrusage(resource.RUSAGE_SELF)))


def apart(function: Callable[..., Any], *args: object) -> Any:
    """In a process of its own, whose peak memory is then its own too."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def compare(name: str, folder: Path, files: Sequence[Path]) -> dict[str, object]:
    ours, theirs = (apart(side, name, folder, files) for side in (time_onnx, time_pytorch))
    error = max(map(relative_error, ours.features, theirs.features))
    return {
        "model": MODELS[name].NAME,
        "photos": len(files),
        "photos_per_second": float(f"{ours.photos_per_second:.3g}"),
        "pytorch_photos_per_second": float(f"{theirs.photos_per_second:.3g}"),
        "ratio": round(ours.photos_per_second / theirs.photos_per_second, 2),
        "peak_mb": ours.peak_mb,
        "pytorch_peak_mb": theirs.peak_mb,
        "lone_photo_ms": round(1000 * ours.lone_seconds),
        "feature_error": float(f"{error:.1e}"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_gold_arguments(parser)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--photos", type=int, help="how many; few are repeated")
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="keeps the exports for next time"
    )
    parser.add_argument("--export-only", action="store_true", help="with --models: time nothing")
    args = parser.parse_args()
    given, rows = [photo.image for photo in load_photos(args)], []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            model, folder = MODELS[name], (args.models or Path(scratch)) / name
            if not folder.exists():
                apart(export, name, folder)
            if not args.export_only:
                files = [model.PHOTO] if hasattr(model, "PHOTO") else given
                count = args.photos or model.PHOTOS
                rows.append(compare(name, folder, (files * count)[:count]))
    if rows:
        report(rows)


if __name__ == "__main__":
    main()
