"""`signqa evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json, with_progress
from signqa.errors import BadQuestionFile, SignqaError
from signqa.outputs import check_output
from signqa.settings import Settings


@options.with_settings(*options.ANSWERING)
def evaluate(
    settings: Settings,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="GOLD",
            help="Questions with their answers: JSON Lines, JSON, CSV or a published layout.",
        ),
    ],
    images: options.Images = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Break the scores down by this column. May be repeated.",
            show_default="type, if there is one",
        ),
    ] = None,
    as_json: options.Json = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="PAGE.html", help="Save the failures with their photos."),
    ] = None,
    judge: Annotated[
        Path | None,
        typer.Option(
            metavar="ENDPOINT.toml", help="Also have three graders at this endpoint judge answers."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the bootstrap's samples.")] = 0,
) -> None:
    """Score the answers to questions whose right answers are known."""
    from signqa.scoring.page import write_page
    from signqa.scoring.report import make_report
    from signqa.scoring.tables import format_report
    from signqa.scoring.trials import Case, run_trials
    from signqa.tables.gold import choose_columns, read_gold
    from signqa.tables.named_photos import locate
    from signqa.tables.photo_folder import PhotoFolder

    gold, folder = read_gold(file), PhotoFolder(images or file.parent)
    asked = [(own.image, question) for own in gold for question in own.questions]
    if not asked:
        raise BadQuestionFile(f"{file} holds no questions")
    columns = choose_columns(by or [], [question for _, question in asked])
    if html:
        paths = [path for own in gold if isinstance(path := folder.locate(own.image), Path)]
        check_output(html, (".html", ".htm"), [file, *paths])
    graders = None
    if judge:  # opened first, so that a bad file costs no answers
        from signqa.scoring.judge import Judge

        graders = Judge(judge)
    trials = []
    with signqa.Pipeline.of(settings) as pipeline:
        photos = {own.image: locate(own.image, folder, pipeline.store, not images) for own in gold}
        cases = [Case(image, photos[image], question) for image, question in asked]
        for trial in with_progress(run_trials(pipeline, cases), len(cases), "Answering"):
            if isinstance(trial.outcome, SignqaError):
                print_error(file, trial.case.gold.place, trial.case.image, trial.outcome)
            trials.append(trial)
    verdicts = [*with_progress(graders.verdicts(trials), len(trials), "Judging")] if graders else []
    for case, verdict in zip(cases, verdicts, strict=False):
        if isinstance(verdict, SignqaError):
            print_error(file, case.gold.place, case.image, "not judged", verdict)
    report = make_report(trials, columns, pipeline.settings.min_confidence, seed, verdicts)
    if as_json:
        print_json(report.to_json())
    else:
        print(format_report(report))
    if html:
        write_page(html, report, trials)
    raise typer.Exit(int(bool(report.failed or (report.judged and report.judged.undecided))))
