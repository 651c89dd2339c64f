"""Options and messages that the trainers' commands share."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from export.options import CHECKPOINT, check_ready
from signqa.extras import require_extra

ModelFolder = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="Gets the model, for `signqa export`."),
]
Labels = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Labels of real photos, as for `evaluate`."),
]
Images = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, help="The photos.", show_default="beside the labels"
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="Decides the examples and the new weights.")]
Minutes = Annotated[
    float | None, typer.Option(min=0, help="Pause after this long. Run again to resume.")
]
Gold = Annotated[
    Path,
    typer.Argument(exists=True, dir_okay=False, help="Questions and answers, as for `evaluate`."),
]
Validation = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Other photos' labels. The best epoch is kept."),
]
Questions = Annotated[
    list[Path] | None,
    typer.Option(exists=True, dir_okay=False, help="Questions without photos. Repeatable."),
]
Epochs = Annotated[int, typer.Option(min=1, help="Each ends with a checkpoint.")]
Batch = Annotated[int, typer.Option(min=1, help="Examples a step, over all processes.")]
MicroBatch = Annotated[int, typer.Option(min=1, help="Examples that a process holds at once.")]
Rate = Annotated[float, typer.Option(min=0, max=1, help="The learning rate.")]
Mixed = Annotated[
    Literal["auto", "bf16", "no"],
    typer.Option("--mixed-precision", help="auto takes bf16 where the hardware has it."),
]


def need_extra() -> None:
    modules = "torch", "transformers", "onnx", "onnxscript", "wordfreq", "accelerate"
    require_extra("train", "training", *modules)


def check_folder(output: Path) -> None:
    """Checks the install too. A new run needs an empty folder, so that it overwrites nothing."""
    need_extra()
    checkpoint = output / CHECKPOINT
    if not (checkpoint.exists() or checkpoint.with_suffix(".part").exists()):
        check_ready(output)


def report(finished: bool, output: Path) -> None:
    if finished:
        print(output)
    else:
        print("Paused. Run the same command to resume.", file=sys.stderr)
