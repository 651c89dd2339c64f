"""`signqa ask` and `signqa answer`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.batching import unwrap
from signqa.cli import options
from signqa.cli.output import print_error, print_json, with_progress
from signqa.errors import SignqaError
from signqa.question_files import read_questions
from signqa.questions import check_question

NO_ANSWER = "(the photo does not say)"


def ask(
    photo: Annotated[str, typer.Argument(metavar="PHOTO", help="A photo, or a stored id.")],
    questions: Annotated[
        list[str], typer.Argument(metavar="QUESTION...", help="Questions, each in quotes.")
    ],
    as_json: options.Json = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="OUT.png", help="Save the photo with the evidence and its text."),
    ] = None,
    store: options.Store = None,
    reader: options.Reader = None,
    answerer: options.Answerer = None,
    device: options.Device = None,
    quality: options.Quality = None,
    min_confidence: options.MinConfidence = None,
) -> None:
    """Answer questions about a photo, a line for each."""
    from signqa.drawing import save_drawing
    from signqa.drawing_files import plan_drawings

    for question in questions:
        check_question(question)
    drawings = plan_drawings([photo], draw) if draw else {}
    with signqa.Pipeline(
        store, reader, answerer, device, quality=quality, min_confidence=min_confidence
    ) as pipeline:
        outcomes = pipeline.ask_batch((photo, question) for question in questions)
    try:
        answers = [unwrap(outcome) for outcome in outcomes]
    except SignqaError as error:
        print_error(photo, error)
        raise typer.Exit(1) from error
    for question, found in zip(questions, answers, strict=True):
        if as_json:
            print_json({"question": question, **found.to_json()})
        else:
            print(NO_ANSWER if found.answer is None else found.answer)
    if draw:
        save_drawing(photo, (item for found in answers for item in found.evidence), drawings[photo])


def answer(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="QUESTIONS",
            help="JSON Lines, JSON or CSV with image and question, or a published layout.",
        ),
    ],
    images: options.Images = None,
    _json: Annotated[bool, typer.Option("--json", help="Accepted; this is the default.")] = True,
    store: options.Store = None,
    reader: options.Reader = None,
    answerer: options.Answerer = None,
    device: options.Device = None,
    quality: options.Quality = None,
    min_confidence: options.MinConfidence = None,
) -> None:
    """Answer a file of questions, printing a JSON object for each, in order."""
    from signqa.photo_folder import PhotoFolder

    rows = read_questions(file)
    folder = PhotoFolder(images or file.parent)
    queries = [(folder.locate(row.image), row.question) for row in rows]
    failed = False
    with signqa.Pipeline(
        store, reader, answerer, device, quality=quality, min_confidence=min_confidence
    ) as pipeline:
        outcomes = pipeline.ask_stream(queries)
        shown = outcomes if sys.stdout.isatty() else with_progress(outcomes, len(rows), "Answering")
        for row, outcome in zip(rows, shown, strict=True):
            asked: dict[str, object] = {"image": row.image, "question": row.question}
            if row.id is not None:
                asked["id"] = row.id
            if isinstance(outcome, SignqaError):
                print_error(file, row.place, row.image, outcome)
                print_json({**asked, "error": str(outcome)})
                failed = True
            else:
                print_json(asked | outcome.to_json())
    raise typer.Exit(int(failed))
