"""`signqa train`. Torch is imported only once a command runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from signqa.cli import options
from signqa.errors import SignqaError
from signqa.settings import Settings
from training.captioning import command as captioning
from training.fusing import command as fusing
from training.options import Images, Labels, Minutes, Questions, Seed, check_folder, report
from training.t5 import command as t5

Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="Gets the checkpoint and the bundle."),
]
Start = Annotated[
    Path | None,
    typer.Option(
        metavar="BUNDLE|built-in", help="Fine-tune this bundle.", show_default="published weights"
    ),
]
Rounds = Annotated[int, typer.Option(min=1, help="Each ends with a checkpoint.")]
Examples = Annotated[int, typer.Option(min=1, help="Examples a round.")]

app = typer.Typer(help="Train a model, or fine-tune one.", no_args_is_help=True)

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
    if images and not labels:
        raise SignqaError("--images needs --labels")
    check_folder(output)
    from training.labelled import load_labelled

    start, weights = _starting("reader", start)
    photos = load_labelled(labels, images or labels.parent) if labels else []
    if labels and not any(photo.lines for photo in photos):
        raise SignqaError(f'the reader learns from transcripts, and {labels} has no "lines"')
    from training.loop import Run
    from training.reader.train import train_reader

    transcripts = [(photo.image.name, photo.lines) for photo in photos]
    inputs = {"labels": transcripts, "starting weights": weights}
    run = Run(output, seed, rounds, examples, minutes, inputs=inputs)
    report(train_reader(run, photos, start), output)


@app.command()
@options.with_settings(*options.READING)
def answerer(
    settings: Settings,
    output: Output,
    labels: Labels = None,
    images: Images = None,
    questions: Questions = None,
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
    if images and not (labels or tuning):
        raise SignqaError("--images needs --labels or --tuning")
    check_folder(output)
    from signqa.pipeline import Pipeline
    from training.answerer.text_only import load_text_questions
    from training.stored import find_labelled, labels_of, with_features

    start, weights = _starting("answerer", start)
    text_only = load_text_questions(questions or ())
    with Pipeline.of(settings) as pipeline:
        found = [find_labelled(path, images, pipeline.store) for path in (labels, tuning)]
        photos, unseen = (with_features(own, pipeline, ()).photos for own in found)
        inputs = {
            "labels": labels_of(photos),
            "questions without photos": text_only,
            "starting weights": weights,
            "reader": pipeline.reader.fingerprint if photos else None,
        }
    from export.bundles import save_calibration
    from signqa.answering.answerer import Answerer
    from training.answerer.calibrate import calibrate
    from training.answerer.examples import Sources
    from training.answerer.train import train_answerer
    from training.loop import Run

    run = Run(output, seed, rounds, examples, minutes, inputs=inputs)
    finished = train_answerer(run, Sources(photos, text_only), start)
    if finished and unseen:
        save_calibration(calibrate(Answerer(output), unseen), output)
    report(finished, output)


def _starting(
    role: Literal["reader", "answerer"], start: Path | None
) -> tuple[Path | None, str | None]:
    """The folder and the fingerprint of the bundle that `--start` names."""
    from signqa.bundle import Bundle

    if start is None:
        return None, None
    bundle = Bundle(role, None if start == Path("built-in") else start)
    if kind := bundle.manifest.kind:
        raise SignqaError(f"--start takes the built-in kind of {role}, and {start} is a {kind}")
    return bundle.folder, bundle.fingerprint({})
