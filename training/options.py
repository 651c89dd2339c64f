"""Options and messages that the trainers' commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from signqa.extras import require_extra

Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="Gets the checkpoint and the bundle."),
]
Labels = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Labels of real photos, as for `evaluate`."),
]
Images = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="The photos.", show_default="beside --labels"),
]
Start = Annotated[
    Path | None,
    typer.Option(metavar="BUNDLE", help="Start from this bundle, not from published weights."),
]
Seed = Annotated[int, typer.Option(min=0, help="Decides the examples and the new weights.")]
Rounds = Annotated[int, typer.Option(min=1, help="Each ends with a checkpoint.")]
Examples = Annotated[int, typer.Option(min=1, help="Examples a round.")]
Minutes = Annotated[
    float | None, typer.Option(min=0, help="Pause after this long. Run again to resume.")
]


def need_extra() -> None:
    require_extra("train", "training", "torch", "onnx", "wordfreq")


def report(finished: bool, output: Path) -> None:
    if finished:
        print(output)
    else:
        print("Paused. Run the same command to resume.", file=sys.stderr)
