"""`signqa read`."""

from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json
from signqa.errors import SignqaError
from signqa.settings import Settings

Sources = Annotated[
    list[str],
    typer.Argument(metavar="PHOTO_OR_DIR...", help="Photos, folders of photos, or stored ids."),
]


@options.with_settings(*options.READING)
def read(
    settings: Settings,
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
) -> None:
    """Print the text in photos."""
    from signqa.drawing.boxes import save_drawing
    from signqa.drawing.files import plan_drawings

    drawings = plan_drawings(sources, draw) if draw else {}
    failed = False
    with signqa.Pipeline.of(settings, crop=crop) as pipeline:
        # Only the planned photos: a second look at a folder could find the new drawings.
        names, inputs = tee(find_photos(list(drawings) or sources))
        for name, outcome in zip(names, pipeline.read_stream(inputs), strict=True):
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


def find_photos(sources: list[str]) -> Iterator[str]:
    from signqa.photos import find

    if next(find(sources), None) is None:
        raise SignqaError(f"there are no photos in {', '.join(sources)}")
    return find(sources)
