"""Options and checks that the export commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from signqa.errors import SignqaError
from signqa.extras import require_extra

CHECKPOINT = "checkpoint.pt"  # in the folder of a training run

Source = Annotated[
    str,
    typer.Argument(
        metavar="NAME_OR_FOLDER", help="A Hugging Face model, or a folder that transformers saved."
    ),
]
CheckpointFile = Annotated[
    Path, typer.Argument(metavar="CHECKPOINT", help="The authors' file, such as model.pth.")
]
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Gets the bundle: new, or empty.")
]


def check_ready(output: Path) -> None:
    """Finds what would stop the export before anything is downloaded."""
    require_extra("export", "exporting", "torch", "transformers", "onnx", "onnxscript")
    nearest = next(path for path in (output, *output.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise SignqaError(f"cannot write {output}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise SignqaError(f"cannot write {output}: {nearest} is read-only")
    if nearest == output and (held := next(output.iterdir(), None)):
        raise SignqaError(f"cannot write {output}: it is not empty, and holds {held.name}")
