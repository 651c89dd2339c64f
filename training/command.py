"""`signqa train`. Torch is imported only once a command runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signqa.cli import options
from signqa.errors import SignqaError
from signqa.settings import Settings
from training.captioning import command as captioning
from training.fusing import command as fusing
from training.options import (
    Examples,
    Images,
    Labels,
    Minutes,
    Output,
    Rounds,
    Seed,
    Start,
    need_extra,
    report,
)
from training.t5 import command as t5

if TYPE_CHECKING:
    from training.labelled import LabelledPhoto

app = typer.Typer(help="Train a model and save it as a bundle.", no_args_is_help=True)

for family in (t5, captioning, fusing):
    app.add_typer(family.app)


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
    need_extra()
    from training.loop import Run
    from training.reader.train import train_reader

    run = Run(output, seed, rounds, examples, minutes)
    report(train_reader(run, _photos(labels, images), start), output)


@app.command()
@options.with_settings(*options.READING)
def answerer(
    settings: Settings,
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
) -> None:
    """Train the answerer on generated signs and on any real questions given."""
    need_extra()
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
    with Pipeline.of(settings) as pipeline:
        sources = Sources(with_readings(photos, pipeline), text_only)
        trials = with_readings(unseen, pipeline)
    finished = train_answerer(Run(output, seed, rounds, examples, minutes), sources, start)
    if finished and trials:
        save_calibration(calibrate(Answerer(output), trials), output)
    report(finished, output)


def _photos(labels: Path | None, images: Path | None) -> "list[LabelledPhoto]":
    from training.labelled import load_labelled

    if images and not labels:
        raise SignqaError("--images needs --labels")
    return load_labelled(labels, images or labels.parent) if labels else []
