"""The rows of `signqa answer`: for a file of questions, or for every photo of a folder or store."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

from featurestore.records import OCR
from signqa.batching import batches
from signqa.errors import SignqaError
from signqa.pipeline import Pipeline
from signqa.results import Answer
from signqa.storing.cached_reader import PhotoInput, Stored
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


def of_folder(pipeline: Pipeline, folder: Path, questions: Sequence[str]) -> Rows:
    """The photos that are there now, broken ones included, whatever else is stored."""
    photos = [(path, [name]) for path, name in PhotoFolder(folder).listing()]
    if not photos:
        raise SignqaError(f"there are no photos in {folder}")
    return len(photos) * len(questions), _ask_each(pipeline, photos, questions)


def of_store(pipeline: Pipeline, questions: Sequence[str]) -> Rows:
    """A photo has rows under each of its corpus names, or else its id."""
    store = pipeline.store
    photos = (
        (Stored(image_id), [source.name for source in store.sources_of(image_id)] or [image_id])
        for image_id in store.image_ids(OCR)
    )
    stats = store.stats()
    return max(stats.images, stats.names) * len(questions), _ask_each(pipeline, photos, questions)


def _ask_each(
    pipeline: Pipeline, photos: Iterable[tuple[PhotoInput, list[str]]], questions: Sequence[str]
) -> Iterator[tuple[str, Row]]:
    """A photo is asked once, however many names it has."""
    asked, named = tee(photos)
    queries = ((photo, question) for photo, _ in asked for question in questions)
    answers = batches(pipeline.ask_stream(queries), len(questions))
    for (_, names), outcomes in zip(named, answers, strict=True):
        for name in dict.fromkeys(names):
            for question, outcome in zip(questions, outcomes, strict=True):
                yield name, _row(name, question, outcome)


def _row(image: str, question: str, outcome: Answer | SignqaError, own_id: object = None) -> Row:
    row: Row = {"image": image, "question": question}
    if own_id is not None:
        row["id"] = own_id
    return row | (
        {"error": str(outcome)} if isinstance(outcome, SignqaError) else outcome.to_json()
    )
