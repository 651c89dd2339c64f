"""`signqa export vinvl`. Torch is imported only once it runs."""

from pathlib import Path
from typing import Annotated

import typer

from export.options import CheckpointFile, Output, check_ready

app = typer.Typer()


@app.command()
def vinvl(
    checkpoint: CheckpointFile,
    output: Output,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json",
            help="The authors' names of labels and attributes.",
            show_default="their numbers",
        ),
    ] = None,
) -> None:
    """Export VinVL's object and attribute detector, for --regions."""
    check_ready(output)
    from export.vinvl.bundle import save_vinvl
    from export.vinvl.checkpoint import load_names, load_vinvl

    model = load_vinvl(checkpoint)
    save_vinvl(model, *load_names(labels, model.sizes), checkpoint.name, output)
    print(output)
