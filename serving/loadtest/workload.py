"""What is asked: photos with their questions, as endless streams of requests."""

import hashlib
import json
import random
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

from serving.loadtest import signs
from serving.loadtest.client import LoadTestError, Request
from signqa import images, photos
from signqa.errors import SignqaError
from signqa.questions import check_question
from signqa.tables.photo_folder import PhotoFolder
from signqa.tables.question_files import read_questions

STORED, NEW = "stored", "new"


class Upload(NamedTuple):
    image_id: str
    parts: tuple[bytes, ...]

    def request(self) -> Request:
        return Request("POST", "/v1/images", self.parts, "application/octet-stream")


class Photo:
    """A file that is only ever sent under ids of its own, so none was in the store before."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._data = data
        self._hash = hashlib.sha256(data)

    def unique(self) -> Upload:
        # Most decoders ignore what follows a file's end. For HEIC and AVIF, it is an empty box.
        tail = b"\0\0\0\x18free" + uuid.uuid4().bytes
        digest = self._hash.copy()
        digest.update(tail)
        return Upload(digest.hexdigest(), (self._data, tail))


@dataclass(frozen=True)
class Sample:
    """`photo` is a file, or the id of a photo that the server already holds."""

    photo: Photo | str
    questions: Sequence[str]


class Call(NamedTuple):
    """A request for `items` answers."""

    kind: str
    request: Request
    items: int = 1


def load_samples(questions: Path | None, folder: Path | None, limit: int) -> list[Sample]:
    """The first `limit` photos of a file of questions, or of a folder, or generated signs."""
    asked: dict[photos.Photo, list[str]] = defaultdict(list)
    if questions:
        home = PhotoFolder(folder or questions.parent)
        for row in read_questions(questions):
            try:
                check_question(row.question)
            except SignqaError as error:
                raise LoadTestError(f"{questions} {row.place}: {error}") from error
            asked[home.locate(row.image)].append(row.question)
    elif folder:
        asked = {Path(name): signs.QUESTIONS for name in islice(photos.find([str(folder)]), limit)}
        if not asked:
            raise LoadTestError(f"{folder} holds no photos")
    else:
        return [Sample(Photo(f"sign {n}", signs.draw(n)), signs.QUESTIONS) for n in range(limit)]
    return [Sample(_open(photo), own) for photo, own in islice(asked.items(), limit)]


def _open(photo: photos.Photo) -> Photo | str:
    if isinstance(photo, str):
        return photo
    try:
        data = photos.load(photo)
        images.pixel_count(data)
    except SignqaError as error:
        raise LoadTestError(f"{photo!s}: {error}") from error
    return Photo(str(photo), data)


def queries(samples: Sequence[Sample], distinct: bool = False) -> Iterator[tuple[Photo | str, str]]:
    """Every question in turn, shuffled. `distinct` numbers them, which defeats an answer cache."""
    pairs = [(sample.photo, question) for sample in samples for question in sample.questions]
    random.Random(0).shuffle(pairs)
    for number, (photo, question) in zip(count(1), cycle(pairs)):
        yield photo, f"{question} {number}" if distinct else question


def stored_calls(asked: Iterator[tuple[Photo | str, str]], batch: int = 1) -> Iterator[Call]:
    """Questions by id: one at a time to `/v1/answer`, or in batches to `/v1/answers`."""
    while True:
        items = [{"image_id": photo, "question": text} for photo, text in islice(asked, batch)]
        path, body = ("/v1/answer", items[0]) if batch == 1 else ("/v1/answers", {"items": items})
        yield Call(STORED, Request("POST", path, (json.dumps(body).encode(),)), batch)


def new_calls(samples: Sequence[Sample], store: bool = False) -> Iterator[Call]:
    """Questions that each bring a photo which the server has never seen."""
    files = [(s.photo, cycle(s.questions)) for s in samples if isinstance(s.photo, Photo)]
    if not files:
        raise LoadTestError("new photos need files, but the questions name only stored ids")
    return (_with_photo(photo.unique(), next(own), store) for photo, own in cycle(files))


def _with_photo(upload: Upload, question: str, store: bool) -> Call:
    boundary = uuid.uuid4().hex
    field = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = (
        f'{field}"question"\r\n\r\n{question}\r\n{field}"store"\r\n\r\n{json.dumps(store)}\r\n'
        f'{field}"image"; filename="photo"\r\n\r\n'
    )
    body = head.encode(), *upload.parts, f"\r\n--{boundary}--\r\n".encode()
    content_type = f"multipart/form-data; boundary={boundary}"
    return Call(NEW, Request("POST", "/v1/answer", body, content_type))


def mixed(usual: Iterator[Call], other: Iterator[Call], share: float) -> Iterator[Call]:
    """`share` of the calls come from `other`, evenly spread so that a short run gets it too."""
    for number in count():
        yield next(other if int((number + 1) * share) > int(number * share) else usual)
