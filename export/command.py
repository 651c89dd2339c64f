"""`signqa export`. Torch is imported only once a command runs."""

from typing import Annotated

import typer

from export.captioning import command as captioning
from export.fusing import command as fusing
from export.options import Output, Source, check_ready
from export.swintextspotter import command as swintextspotter
from export.t5 import command as t5
from export.vinvl import command as vinvl
from signqa.errors import SignqaError

app = typer.Typer(help="Turn a trained or published model into a bundle.", no_args_is_help=True)

for family in (swintextspotter, vinvl, t5, captioning, fusing):
    app.add_typer(family.app)


@app.command()
def vit(
    source: Source,
    output: Output,
    layers: Annotated[
        str,
        typer.Option(
            metavar="N,...",
            help="Also store these hidden states, such as 0,6,12. 0 is the embeddings.",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Export a ViT, such as google/vit-base-patch16-224, for --vision."""
    numbers = layers.replace(",", " ").split()
    if not all(map(str.isdecimal, numbers)):
        raise SignqaError(f"--layers takes whole numbers, such as 0,6,12, not {layers!r}")
    check_ready(output)
    from export.vit import load_vit, save_vit

    save_vit(load_vit(source), output, sorted(set(map(int, numbers))))
    print(output)


@app.command()
def detr(source: Source, output: Output) -> None:
    """Export a DETR, such as facebook/detr-resnet-50, for --regions."""
    check_ready(output)
    from export.detr import load_detr, save_detr

    save_detr(load_detr(source), output)
    print(output)
