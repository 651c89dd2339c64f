"""`signqa export`. Torch is imported only once a command runs."""

import os
from pathlib import Path
from typing import Annotated

import typer

from signqa.errors import SignqaError
from signqa.extras import require_extra

app = typer.Typer(help="Turn a published model into a bundle.", no_args_is_help=True)

Source = Annotated[
    str,
    typer.Argument(
        metavar="NAME_OR_FOLDER", help="A Hugging Face model, or a folder that transformers saved."
    ),
]
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Gets the bundle: new, or empty.")
]


@app.command()
def vit(source: Source, output: Output) -> None:
    """Export a ViT, such as google/vit-base-patch16-224, for --vision."""
    _check_ready(output)
    from export.vit import load_vit, save_vit

    save_vit(load_vit(source), output)
    print(output)


@app.command()
def detr(source: Source, output: Output) -> None:
    """Export a DETR, such as facebook/detr-resnet-50, for --regions."""
    _check_ready(output)
    from export.detr import load_detr, save_detr

    save_detr(load_detr(source), output)
    print(output)


def _check_ready(output: Path) -> None:
    """Finds what would stop the export before anything is downloaded."""
    require_extra("export", "exporting", "torch", "transformers", "onnx", "onnxscript")
    nearest = next(path for path in (output, *output.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise SignqaError(f"cannot write {output}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise SignqaError(f"cannot write {output}: {nearest} is read-only")
    if nearest == output and any(output.iterdir()):
        raise SignqaError(f"cannot write {output}: it is not empty")
