"""Makes every kind of model with `signqa train` and `signqa export`, in the working folder.

The research models are tiny, so what is timed is signqa's work around them.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.breadth_parts import inputs
from benchmarks.breadth_parts.cases import Case
from benchmarks.breadth_parts.interfaces import Commands
from benchmarks.common import EXAMPLES
from signqa.bundle import BUILT_IN

PUBLISHED = {
    "vit": "tiny-vit --layers 0,2",
    "detr": "tiny-detr",
    "swintextspotter": "spotter.pth --short-side 300 --long-side 500",
    "vinvl": "vinvl.pth --labels labels.json",
    "t5": "tiny-t5",
}
_T5 = "questions.jsonl --t5 tiny-t5 --batch 10 --rate 0.01 --dropout 0"
_CAPTIONER = "captions.jsonl --width 32 --heads 2 --graph-layers 1 --decoder-layers 1 --batch 10"
TRAINED = {
    "latr": f"{_T5} --vision vit",
    "prestu": f"{_T5} --vision vit",
    "blip2": f"{_T5} --vision vit --queries 4 --qformer-layers 2",
    "sal": f"{_T5} --reader swintextspotter --regions vinvl",
    "mft": "questions.jsonl --vision vit --encoder tiny-phobert --pairs 0:0,2:2 --width 16",
    "hstfg": f"{_CAPTIONER} --rate 0.01",
    "phonostfg": f"{_CAPTIONER} --rate 0.01 --encoder tiny-phobert --regions detr",
}
_EXAMPLES_A_PHOTO = 10


def write_checkpoints() -> None:
    command = [sys.executable, "-m", "benchmarks.breadth_parts.checkpoints"]
    env = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    subprocess.run(command, env=env, check=True, stdout=sys.stderr)


def training(commands: Commands, size: int) -> Iterator[Case]:
    """One epoch. Each kind has a store of its own, so it also makes its photos' features."""
    photos = inputs.saved(
        Path.cwd(), [inputs.new_sign(0.3) for _ in range(size // _EXAMPLES_A_PHOTO)]
    )
    inputs.gold_file(Path(), inputs.pairs(photos, size)).replace("questions.jsonl")
    captions = ({"image": str(photo), "caption": "Một biển hiệu."} for photo in photos)
    rows = [json.dumps(row) + "\n" for row in captions] * _EXAMPLES_A_PHOTO
    Path("captions.jsonl").write_text("".join(rows))
    tuning = f"--rounds 1 --examples {size}"
    options = {
        "reader": [*tuning.split(), "--start", BUILT_IN / "reader"],
        "answerer": [*tuning.split(), "--start", BUILT_IN / "answerer"],
    }
    for kind, own in TRAINED.items():
        options[kind] = [*own.split(), "--epochs", 1, "--store", f"{kind}-store-{size}"]
    for kind, own in options.items():
        work = partial(commands.run, "train", kind, *own, "-o", f"{kind}-run-{size}")
        yield Case(f"train {kind}", commands.name, size, work)


def export(commands: Commands, kind: str, trained_size: int) -> None:
    """Into a folder with the kind's name."""
    source = PUBLISHED.get(kind, f"{kind}-run-{trained_size}")
    commands.run("export", kind, *source.split(), "-o", kind)
