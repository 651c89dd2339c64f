"""`signqa caption` and `signqa evaluate-captions`."""

from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json, with_progress
from signqa.cli.photos import Sources, find_photos
from signqa.errors import SignqaError
from signqa.extras import require_extra
from signqa.settings import Settings


@options.with_settings(*options.FEATURES, "captioner")
def caption(settings: Settings, sources: Sources, as_json: options.Json = False) -> None:
    """Describe photos, with a captioner that you have trained."""
    from signqa.photos import existing_spelling

    sources, failed = [existing_spelling(source, ".") for source in sources], False
    with signqa.Pipeline.of(settings) as pipeline:
        names, inputs = tee(find_photos(sources))
        for name, outcome in zip(names, pipeline.caption_stream(inputs), strict=True):
            if isinstance(outcome, SignqaError):
                print_error(name, outcome)
                failed = True
            elif as_json:
                print_json({"image": name, **outcome.to_json()})
            else:
                print(("" if sources == [name] else f"{name}: ") + outcome.caption, flush=True)
    raise typer.Exit(int(failed))


@options.with_settings(*options.FEATURES, "captioner")
def evaluate_captions(
    settings: Settings,
    file: Annotated[
        Path, typer.Argument(metavar="REFERENCES", help="Captions in ViTextCaps' layout.")
    ],
    images: options.Images = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score these captions, in place of a captioner's."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score captions with BLEU, METEOR, ROUGE-L and CIDEr."""
    from signqa.captioning.files import read_predictions, read_references
    from signqa.captioning.scores import LIBRARIES, score_captions

    require_extra("train", "scoring captions", *LIBRARIES)
    references = read_references(file)
    names = list(references)
    if predictions:
        outcomes = read_predictions(predictions, names)
    else:
        outcomes = list(_describe(settings, names, images, file.parent))
    # A photo without a caption scores as an empty one, so that failing cannot raise a score.
    scores = score_captions([own or "" for own in outcomes], list(references.values()))
    counts = {"photos": len(names), "failed": outcomes.count(None)}
    if as_json:
        print_json({**counts, **{name: round(score, 4) for name, score in scores.items()}})
    else:
        for name, value in {**counts, **{x: f"{own:.3f}" for x, own in scores.items()}}.items():
            print(f"{name:8} {value}")
    raise typer.Exit(int(None in outcomes))


def _describe(
    settings: Settings, names: Sequence[str], images: Path | None, default: Path
) -> Iterator[str | None]:
    from signqa.tables.named_photos import locate
    from signqa.tables.photo_folder import PhotoFolder

    folder = PhotoFolder(images or default)
    with signqa.Pipeline.of(settings) as pipeline:
        photos = [locate(name, folder, pipeline.store, not images) for name in names]
        outcomes = with_progress(pipeline.caption_stream(photos), len(names), "Captioning")
        for name, outcome in zip(names, outcomes, strict=True):
            if isinstance(outcome, SignqaError):
                print_error(name, outcome)
            yield None if isinstance(outcome, SignqaError) else outcome.caption
