"""`signqa ask` and `signqa answer`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import signqa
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
    store: options.Store = None,
    reader: options.Reader = None,
    answerer: options.Answerer = None,
    device: options.Device = None,
) -> None:
    """Answer questions about a photo, a line for each."""
    for question in questions:
        check_question(question)
    with signqa.Pipeline(store, reader, answerer, device) as pipeline:
        outcomes = pipeline.ask_batch((photo, question) for question in questions)
    for question, outcome in zip(questions, outcomes, strict=True):
        if isinstance(outcome, SignqaError):
            print_error(photo, outcome)
            raise typer.Exit(1)
        if as_json:
            print_json({"question": question, **outcome.to_json()})
        else:
            print(NO_ANSWER if outcome.answer is None else outcome.answer)


def answer(
    file: Annotated[
        Path,
        typer.Argument(metavar="QUESTIONS", help="JSON Lines or CSV with image and question."),
    ],
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The photos' folder.", show_default="beside the file"),
    ] = None,
    _json: Annotated[bool, typer.Option("--json", help="Accepted; this is the default.")] = True,
    store: options.Store = None,
    reader: options.Reader = None,
    answerer: options.Answerer = None,
    device: options.Device = None,
) -> None:
    """Answer a file of questions, printing a JSON object for each, in order."""
    folder = images or file.parent
    rows = read_questions(file)
    if not folder.is_dir():
        raise SignqaError(f"--images: {folder} is not a folder")
    failed = False
    with signqa.Pipeline(store, reader, answerer, device) as pipeline:
        outcomes = pipeline.ask_stream((row.photo(folder), row.question) for row in rows)
        shown = outcomes if sys.stdout.isatty() else with_progress(outcomes, len(rows), "Answering")
        for row, outcome in zip(rows, shown, strict=True):
            asked = {"image": row.image, "question": row.question}
            if isinstance(outcome, SignqaError):
                print_error(f"{file}:{row.line}", row.image, outcome)
                print_json({**asked, "error": str(outcome)})
                failed = True
            else:
                print_json(asked | outcome.to_json())
    raise typer.Exit(int(failed))
