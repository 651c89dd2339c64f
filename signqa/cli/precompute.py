"""`signqa precompute`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from signqa.cli import options
from signqa.cli.output import print_error, print_json
from signqa.settings import Settings


@options.with_settings(*(name for name in options.FEATURES if name != "store"))
def precompute(
    settings: Settings,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Folders, photos, tar or zip archives, or .txt lists: paths or s3:// URLs.",
        ),
    ] = None,
    store: options.StoreOrUrl = None,
    features: Annotated[
        str | None,
        typer.Option(
            envvar="SIGNQA_FEATURES",
            metavar="ocr,words,vit,regions",
            help="Which features to compute.",
            show_default="ocr, and those whose bundle is given",
        ),
    ] = None,
    backfill: Annotated[
        bool,
        typer.Option("--backfill", help="Take no source: fill in what the stored photos lack."),
    ] = False,
    ray_address: Annotated[
        str | None,
        typer.Option(
            envvar="SIGNQA_RAY_ADDRESS", metavar="HOST:PORT|auto", help="Run on this Ray cluster."
        ),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            envvar="SIGNQA_WORKERS",
            min=1,
            metavar="N",
            help="Threads here, or model actors on Ray.",
            show_default="one per core, or per GPU on Ray",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fill the store from a corpus, skipping what is done."""
    if backfill == bool(sources):
        raise typer.BadParameter("give either sources or --backfill")
    from signqa.precompute import job
    from signqa.precompute.stages import Models

    chosen = None if features is None else features.lower().replace(",", " ").split()
    here = f"{Path.cwd()}{os.sep}"
    counts = job.precompute(
        sources or None,
        store,
        Models.of(settings, chosen),
        ray_address=ray_address,
        workers=workers,
        on_failure=lambda failure: print_error(failure.location.removeprefix(here), failure.reason),
        progress=True,
    )
    if as_json:
        print_json(asdict(counts))
    else:
        print(f"{counts.read} read, {counts.cached} already stored, {counts.failed} failed")
    raise typer.Exit(int(counts.failed > 0))
