"""`signqa ask` and `signqa read`."""

from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import Annotated

import typer

import signqa
from signqa.batching import unwrap
from signqa.cli import options
from signqa.cli.output import print_error, print_json
from signqa.errors import SignqaError
from signqa.questions import check_question
from signqa.settings import Settings

NO_ANSWER = "(the photo does not say)"
Sources = Annotated[
    list[str],
    typer.Argument(metavar="PHOTO_OR_DIR", help="Photos, folders of photos, or stored ids."),
]


@options.with_settings(*options.ANSWERING)
def ask(
    settings: Settings,
    photo: Annotated[str, typer.Argument(metavar="PHOTO", help="A file, id or corpus name.")],
    questions: Annotated[
        list[str], typer.Argument(metavar="QUESTION", help="Questions, each in quotes.")
    ],
    as_json: options.Json = False,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="OUT.png", help="Save the photo with the evidence and its text."),
    ] = None,
) -> None:
    """Answer questions about a photo, a line for each."""
    from signqa.drawing.files import plan_drawings
    from signqa.photos import existing_spelling, is_photo

    for question in questions:
        check_question(question)
    photo = existing_spelling(photo, ".")
    drawings = plan_drawings([photo], draw) if draw else {}
    with signqa.Pipeline.of(settings) as pipeline:
        source = Path(photo) if draw else photo  # a corpus name has no pixels to draw on
        outcomes = pipeline.ask_batch((source, question) for question in questions)
    try:
        answers = [unwrap(outcome) for outcome in outcomes]
    except SignqaError as error:
        misplaced = any(map(is_photo, questions))
        hint = " (the photo comes first, in quotes if its name has spaces)" if misplaced else ""
        raise SignqaError(f"{photo}: {error}{hint}") from error
    if len(questions) > 1 and not any(" " in question for question in questions):
        print_error(
            f"these are {len(questions)} questions of a word each: put a longer one in quotes"
        )
    if (stale := answers[0].stale_model) and not as_json:
        print_error(photo, f"answered from the text of another reader, {stale[:12]}")
    for question, found in zip(questions, answers, strict=True):
        if as_json:
            print_json({"question": question, **found.to_json()})
        else:
            print(NO_ANSWER if found.answer is None else found.answer)
    if draw:
        from signqa.drawing.boxes import save_drawing

        save_drawing(photo, (item for found in answers for item in found.evidence), drawings[photo])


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
    from signqa.drawing.files import plan_drawings
    from signqa.photos import existing_spelling

    sources = [existing_spelling(source, ".") for source in sources]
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
                from signqa.drawing.boxes import save_drawing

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
