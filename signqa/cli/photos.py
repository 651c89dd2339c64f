"""`signqa read` and `signqa precompute`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json, with_progress
from signqa.errors import SignqaError

Sources = Annotated[
    list[str],
    typer.Argument(metavar="PHOTO_OR_DIR...", help="Photos, folders of photos, or stored ids."),
]


def read(
    sources: Sources,
    as_json: options.Json = False,
    crop: Annotated[bool, typer.Option("--crop", help="Take each image as one line.")] = False,
    draw: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.png|DIR",
            help="Save the photo with its boxes and text. For several photos, name a folder.",
        ),
    ] = None,
    store: options.Store = None,
    reader: options.Reader = None,
    device: options.Device = None,
    quality: options.Quality = None,
) -> None:
    """Print the text in photos."""
    from signqa.drawing import save_drawing
    from signqa.drawing_files import plan_drawings
    from signqa.precompute import read_sources

    drawings = plan_drawings(sources, draw) if draw else {}
    failed = False
    with signqa.Pipeline(store, reader, device=device, quality=quality, crop=crop) as pipeline:
        # Only the planned photos: a second look at a folder could find the new drawings.
        for name, outcome in read_sources(pipeline, list(drawings) or sources):
            if isinstance(outcome, SignqaError):
                print_error(name, outcome)
                failed = True
                continue
            row = {"image": name, **outcome.to_json()}
            if draw:
                save_drawing(name, outcome.lines, drawings[name])
                row["drawing"] = str(drawings[name])
            if as_json:
                print_json(row)
            else:
                prefix = "" if sources == [name] else f"{name}: "
                for line in outcome.lines:
                    print(prefix + line.text, flush=True)
    raise typer.Exit(int(failed))


def precompute(
    sources: Sources,
    as_json: options.Json = False,
    store: options.Store = None,
    reader: options.Reader = None,
    device: options.Device = None,
    quality: options.Quality = None,
) -> None:
    """Read photos into the store, skipping those that it has."""
    from signqa.photos import find
    from signqa.precompute import read_sources

    counts = Counter(read=0, cached=0, failed=0)
    total = sum(1 for _ in find(sources))
    with signqa.Pipeline(store, reader, device=device, quality=quality) as pipeline:
        for name, outcome in with_progress(read_sources(pipeline, sources), total, "Reading"):
            if isinstance(outcome, SignqaError):
                print_error(name, outcome)
                counts["failed"] += 1
            else:
                counts["cached" if outcome.cached else "read"] += 1
    if as_json:
        print_json(counts)
    else:
        print("{read} read, {cached} already stored, {failed} failed".format_map(counts))
    raise typer.Exit(int(counts["failed"] > 0))
