"""`signqa answer`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json, with_progress
from signqa.cli.store import open_store
from signqa.outputs import check_output
from signqa.questions import check_question
from signqa.settings import Settings


@options.with_settings(*options.ANSWERING)
def answer(
    settings: Settings,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="QUESTIONS",
            help="JSON Lines, JSON or CSV with image and question, or a published layout.",
        ),
    ] = None,
    questions: Annotated[
        list[str] | None,
        typer.Option(
            "--question",
            "-q",
            metavar="TEXT",
            help="In place of a file: ask this of every photo in --images, or else in the store. "
            "May be repeated.",
        ),
    ] = None,
    images: options.Images = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.xlsx|csv|jsonl", help="Write a table there."),
    ] = None,
    wide: Annotated[
        bool,
        typer.Option("--wide", help="With -q and -o: a row per photo, a column per question."),
    ] = False,
    _json: Annotated[bool, typer.Option("--json", help="Accepted; this is the default.")] = True,
) -> None:
    """Answer a file of questions in order, or ask every photo the same."""
    from signqa.tables import answer_rows, answer_tables

    questions = questions or []
    if bool(file) == bool(questions):
        raise typer.BadParameter("give either QUESTIONS or --question; a folder goes in --images")
    if wide and not (questions and output):
        raise typer.BadParameter("--wide needs --question and --output")
    for question in questions:
        check_question(question)
    if output:
        suffixes = answer_tables.SHEET_SUFFIXES if wide else answer_tables.SUFFIXES
        check_output(output, suffixes, [file] if file else [])
    failure = None

    def reported(placed: Iterable[tuple[str, answer_rows.Row]]) -> Iterator[answer_rows.Row]:
        nonlocal failure
        for place, row in placed:
            # A broken photo gets one line, however many questions it has.
            if "error" in row and failure != (place, row["error"]):
                print_error(*(failure := (place, row["error"])))
            yield row

    with signqa.Pipeline.of(settings) as pipeline:
        if file:
            total, placed = answer_rows.of_file(pipeline, file, images)
        elif images:
            total, placed = answer_rows.of_folder(pipeline, images, questions)
        else:
            open_store(settings.store).close()
            total, placed = answer_rows.of_store(pipeline, questions)
        rows = reported(placed)
        if output or not sys.stdout.isatty():
            rows = with_progress(rows, total, "Answering")
        if output:
            answer_tables.check_row_count(output, total // len(questions) if wide else total)
            answer_tables.write_answers(rows, output, across=questions if wide else ())
        else:
            for row in rows:
                print_json(row)
    raise typer.Exit(int(failure is not None))
