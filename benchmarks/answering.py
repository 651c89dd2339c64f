"""Answering speed on stored photos, beside the same model in eager PyTorch.

PyTorch gets inputs prepared in advance, sorted by length for its batches, and is timed on the
network alone. signqa is timed through `Pipeline`, from image id and question to answer.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Any

import torch

from benchmarks.common import add_gold_arguments, load_photos, report
from export.bundles import load_answerer
from export.span_model import stack_windows
from signqa.answering.context import context_of
from signqa.answering.inputs import Window
from signqa.batching import batches, unwrap
from signqa.pipeline import QUESTION_BATCH, Pipeline
from signqa.text import strip_marks

TORCH_BATCH = 16


def timed(call: Callable[[Any], object], items: Sequence[Any]) -> list[float]:
    call(items[0])
    seconds = []
    for item in items:
        start = time.perf_counter()
        call(item)
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_gold_arguments(parser)
    photos = load_photos(parser.parse_args())
    model, inputs = load_answerer()

    @torch.inference_mode()
    def eager(questions: list[list[Window]]) -> object:
        return model(*stack_windows([window for windows in questions for window in windows]))

    with tempfile.TemporaryDirectory() as store, Pipeline(store) as pipeline:
        stored = map(unwrap, pipeline.read_batch(photo.image for photo in photos))
        asked = [(s, qa.question) for s, p in zip(stored, photos, strict=True) for qa in p.qa]
        queries = [(photo.image_id, question) for photo, question in asked]
        windows = [inputs.windows(context_of(photo.reading), q) for photo, q in asked]
        windows.sort(key=lambda own: len(own[0].pieces))
        engines: dict[str, tuple[Callable[[Any], object], Sequence[Any], int]] = {
            "signqa": (lambda b: [*map(unwrap, pipeline.ask_batch(b))], queries, QUESTION_BATCH),
            "eager PyTorch": (eager, windows, TORCH_BATCH),
        }
        rows = [
            {
                "engine": name,
                "median_ms_alone": round(1000 * median(timed(call, [[x] for x in items])), 1),
                "batched_per_second": round(len(items) / sum(timed(call, [*batches(items, size)]))),
            }
            for name, (call, items, size) in engines.items()
        ]
        bare = [(image_id, strip_marks(question)) for image_id, question in queries]
        pairs = zip(pipeline.ask_batch(queries), pipeline.ask_batch(bare), strict=True)
        kept = fmean(unwrap(marked).answer == unwrap(plain).answer for marked, plain in pairs)
    report(rows, same_without_diacritics_percent=round(100 * kept, 1))


if __name__ == "__main__":
    main()
