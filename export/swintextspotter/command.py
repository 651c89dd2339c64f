"""`signqa export swintextspotter`. Torch is imported only once it runs."""

import math
from typing import Annotated

import typer

from export.options import CheckpointFile, Output, check_ready

app = typer.Typer()

_MAX_SIDE = 4096


@app.command()
def swintextspotter(
    checkpoint: CheckpointFile,
    output: Output,
    short_side: Annotated[
        int, typer.Option(min=32, max=_MAX_SIDE, help="Photos are resized to this short side.")
    ] = 1000,
    long_side: Annotated[
        int, typer.Option(min=32, max=_MAX_SIDE, help="Or less, to keep the long side within this.")
    ] = 1824,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Words that score less are dropped.")
    ] = 0.5,
) -> None:
    """Export SwinTextSpotter's Vietnamese model, for --reader."""
    check_ready(output)
    if math.isnan(min_score):
        raise typer.BadParameter("it must be a number", param_hint="--min-score")
    from export.swintextspotter.bundle import save_spotter
    from export.swintextspotter.model import load_spotter
    from signqa.spotting.spec import SpotterSpec

    spec = SpotterSpec(short_side=short_side, long_side=long_side, min_score=min_score)
    save_spotter(load_spotter(checkpoint), spec, checkpoint.name, output)
    print(output)
