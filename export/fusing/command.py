"""`signqa export mft`. Torch is imported only once it runs."""

from pathlib import Path
from typing import Annotated

import typer

from export.options import Output, check_ready

app = typer.Typer()


@app.command()
def mft(
    folder: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="The folder that `signqa train mft` wrote.")
    ],
    output: Output,
) -> None:
    """Export a Multi-layer Fusing Transformer, for --answerer."""
    check_ready(output)
    from export.fusing.bundle import save_fusing
    from export.fusing.checkpoint import Trained

    save_fusing(Trained.load(folder), output)
    print(output)
