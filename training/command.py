"""`signqa train`. Torch is imported only once a command runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signqa.cli import options
from signqa.errors import SignqaError
from signqa.extras import require_extra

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
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="Questions without photos. Repeatable."),
    ] = None,
    tuning: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Labels of other photos, to calibrate on."),
    ] = None,
    start: Start = None,
    seed: Seed = 0,
    rounds: Rounds = 220,
    examples: Examples = 640,
    minutes: Minutes = None,
    store: options.Store = None,
    reader: options.Reader = None,
    device: options.Device = None,
    quality: options.Quality = None,
) -> None:
    """Train the answerer on generated signs and on any real questions given."""
    _need_extra()
    from export.bundles import save_calibration
    from signqa.answering.answerer import Answerer
    from signqa.pipeline import Pipeline
    from training.answerer.calibrate import calibrate
    from training.answerer.examples import Sources
    from training.answerer.text_only import load_text_questions
    from training.answerer.train import train_answerer
    from training.labelled import with_readings
    from training.loop import Run

    text_only, photos = load_text_questions(questions or ()), _photos(labels, images)
    unseen = _photos(tuning, images) if tuning else []
    with Pipeline(store, reader, device=device, quality=quality) as pipeline:
        sources = Sources(with_readings(photos, pipeline), text_only)
        trials = with_readings(unseen, pipeline)
    finished = train_answerer(Run(output, seed, rounds, examples, minutes), sources, start)
    if finished and trials:
        save_calibration(calibrate(Answerer(output), trials), output)
    _report(finished, output)


def _need_extra() -> None:
    require_extra("train", "training", "torch", "onnx", "wordfreq")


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
