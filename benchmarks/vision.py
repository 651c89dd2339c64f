"""Each vision model's stage beside the same network in eager PyTorch, on the same decoded photos.

Both sides resize and use every core, each in a fresh process. The last line of output is the table
in JSON. A model is a module `vision_NAME` with:

- `NAME`, and `PHOTOS`, the number to time
- `export(folder, photos)`
- `onnx(folder, photos)` and `pytorch(folder, photos)`, which load and warm up, and give a `Side`
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import add_gold_arguments, load_photos, megabytes, report
from export.parity import relative_error
from signqa.backends.graph import CORES, Array
from signqa.images import decode

Side = Callable[[Sequence[Array]], list[Array]]  # from photos to each one's features

MODELS = "vit", "detr", "vinvl", "spotter"


class Timing(NamedTuple):
    features: list[Array]
    photos_per_second: float
    lone_seconds: float
    peak_mb: int


def decoded(files: Sequence[Path]) -> list[Array]:
    return [decode(file.read_bytes()) for file in files]


def export(module: str, folder: Path, files: Sequence[Path]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch) / "draft").mkdir()
        import_module(module).export(draft, decoded(files))
        draft.rename(folder)


def time_onnx(module: str, folder: Path, files: Sequence[Path]) -> Timing:
    photos = decoded(files)
    side = import_module(module).onnx(folder, photos)
    timing = timed(side, photos)
    return timing._replace(lone_seconds=1 / timed(side, photos[:1]).photos_per_second)


def time_pytorch(module: str, folder: Path, files: Sequence[Path]) -> Timing:
    import torch

    torch.set_num_threads(CORES)
    photos = decoded(files)
    with torch.inference_mode():
        return timed(import_module(module).pytorch(folder, photos), photos)


def timed(side: Side, photos: Sequence[Array]) -> Timing:
    start = time.perf_counter()
    features = side(photos)
    rate = len(photos) / (time.perf_counter() - start)
    return Timing(features, rate, 0, megabytes(resource.getrusage(resource.RUSAGE_SELF)))


def apart(function: Callable[..., Any], *args: object) -> Any:
    """In a process of its own, whose peak memory is then its own too."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def compare(name: str, ours: Timing, theirs: Timing) -> dict[str, object]:
    error = max(map(relative_error, ours.features, theirs.features))
    return {
        "model": name,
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
    paths, rows = [photo.image for photo in load_photos(args)], []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            model, folder = (
                import_module(f"benchmarks.vision_{name}"),
                (args.models or Path(scratch)) / name,
            )
            count = args.photos or model.PHOTOS
            job = model.__name__, folder, (paths * count)[:count]
            if not folder.exists():
                apart(export, *job)
            if not args.export_only:
                rows.append(compare(model.NAME, apart(time_onnx, *job), apart(time_pytorch, *job)))
    if rows:
        report(rows)


if __name__ == "__main__":
    main()
