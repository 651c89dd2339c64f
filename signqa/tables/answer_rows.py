"""The rows of `signqa answer`: for a file of questions, or for every stored photo."""

from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

from featurestore.records import OCR
from signqa.batching import batches
from signqa.errors import SignqaError
from signqa.pipeline import Pipeline
from signqa.questions import check_question
from signqa.results import Answer
from signqa.storing.cached_reader import Stored
from signqa.tables.named_photos import locate
from signqa.tables.photo_folder import PhotoFolder
from signqa.tables.question_files import read_questions

Row = dict[str, Any]
# About how many rows there are, and each row with the place to name if it has an error.
Rows = tuple[int, Iterator[tuple[str, Row]]]


def of_file(pipeline: Pipeline, file: Path, images: Path | None) -> Rows:
    """Without `images`, a photo that is not beside the file may be a corpus name."""
    questions, folder = read_questions(file), PhotoFolder(images or file.parent)

    photos = [locate(item.image, folder, pipeline.store, not images) for item in questions]
    outcomes = pipeline.ask_stream(zip(photos, (item.question for item in questions), strict=True))
    return len(questions), (
        (f"{file}: {item.place}: {item.image}", _row(item.image, item.question, outcome, item.id))
        for item, outcome in zip(questions, outcomes, strict=True)
    )


def of_store(pipeline: Pipeline, questions: Sequence[str]) -> Rows:
    """A photo is asked once, and has rows under each of its corpus names, or else its id."""
    for question in questions:
        check_question(question)
    store = pipeline.store

    def rows() -> Iterator[tuple[str, Row]]:
        image_ids, asked = tee(store.image_ids(OCR))
        queries = ((Stored(image_id), question) for image_id in asked for question in questions)
        answers = batches(pipeline.ask_stream(queries), len(questions))
        for image_id, outcomes in zip(image_ids, answers, strict=True):
            names = dict.fromkeys(source.name for source in store.sources_of(image_id))
            for name in names or [image_id]:
                for question, outcome in zip(questions, outcomes, strict=True):
                    yield name, _row(name, question, outcome)

    found = store.stats()
    return max(found.images, found.names) * len(questions), rows()


def _row(image: str, question: str, outcome: Answer | SignqaError, own_id: object = None) -> Row:
    row: Row = {"image": image, "question": question}
    if own_id is not None:
        row["id"] = own_id
    return row | (
        {"error": str(outcome)} if isinstance(outcome, SignqaError) else outcome.to_json()
    )
