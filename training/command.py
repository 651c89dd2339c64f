"""`signqa train`. Torch is imported only once a command runs."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signqa.cli import options
from signqa.errors import SignqaError

if TYPE_CHECKING:
    from training.labelled import LabelledPhoto

app = typer.Typer(help="Train a model and save it as a bundle.", no_args_is_help=True)

Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="Gets the checkpoint and the bundle."),
]
Labels = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Labels of real photos, as for `evaluate`."),
]
Images = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="The photos.", show_default="beside --labels"),
]
Start = Annotated[
    Path | None,
    typer.Option(metavar="BUNDLE", help="Start from this bundle, not from published weights."),
]
Seed = Annotated[int, typer.Option(min=0, help="Decides the examples and the new weights.")]
Rounds = Annotated[int, typer.Option(min=1, help="Each ends with a checkpoint.")]
Examples = Annotated[int, typer.Option(min=1, help="Examples a round.")]
Minutes = Annotated[
    float | None, typer.Option(min=0, help="Pause after this long. Run again to resume.")
]


@app.command()
def reader(
    output: Output,
    labels: Labels = None,
    images: Images = None,
    start: Start = None,
    seed: Seed = 0,
    rounds: Rounds = 88,
    examples: Examples = 1000,
    minutes: Minutes = None,
) -> None:
    """Train the recogniser on rendered lines and, with --labels, on real ones."""
    _need_extra()
    from training.loop import Run
    from training.reader.train import train_reader

    run = Run(output, seed, rounds, examples, minutes)
    _report(train_reader(run, _photos(labels, images), start), output)


@app.command()
def answerer(
    output: Output,
    labels: Labels = None,
    images: Images = None,
    questions: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="JSON Lines of questions without photos."),
    ] = None,
    start: Start = None,
    seed: Seed = 0,
    rounds: Rounds = 176,
    examples: Examples = 640,
    minutes: Minutes = None,
    store: options.Store = None,
    reader: options.Reader = None,
    device: options.Device = None,
    quality: options.Quality = None,
) -> None:
    """Train the answerer on generated signs and on any real questions given."""
    _need_extra()
    from signqa.pipeline import Pipeline
    from training.answerer.examples import load_sources
    from training.answerer.train import train_answerer
    from training.loop import Run

    with Pipeline(store, reader, device=device, quality=quality) as pipeline:
        sources = load_sources(_photos(labels, images), questions, pipeline)
    _report(train_answerer(Run(output, seed, rounds, examples, minutes), sources, start), output)


def _need_extra() -> None:
    if missing := [name for name in ("torch", "onnx", "wordfreq") if not find_spec(name)]:
        raise SignqaError(f"training needs {', '.join(missing)}: install signqa[train]")


def _photos(labels: Path | None, images: Path | None) -> "list[LabelledPhoto]":
    from training.labelled import load_labelled

    if images and not labels:
        raise SignqaError("--images needs --labels")
    return load_labelled(labels, images or labels.parent) if labels else []


def _report(finished: bool, output: Path) -> None:
    if finished:
        print(output)
    else:
        print("Paused. Run the same command to resume.", file=sys.stderr)
