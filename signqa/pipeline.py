"""Photo and question in, answer out. The commands and the server are built on these steps."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

from featurestore.records import CROP, OCR
from featurestore.store import FeatureStore
from signqa.answering.answerer import Answerer
from signqa.answering.prediction import Prediction
from signqa.batching import attempt, batches, map_valid, run_isolated, unwrap
from signqa.cached_reader import CachedReader, PhotoInput, as_repeat
from signqa.errors import SignqaError
from signqa.lazy import Lazy
from signqa.questions import check_question
from signqa.reading.reader import Reader
from signqa.results import Answer, ReadResult
from signqa.search import Hit, SearchIndex
from signqa.settings import Settings, StrPath

QUESTION_BATCH = 64


class Pipeline:
    """Thread-safe. The store and the models open on first use.

    A photo is a path, the file's bytes, a stored photo's id or corpus name, an `Upload` or a
    `Stored`. Single forms raise a `SignqaError`; batch forms return it in that item's place. Faults
    of the store, a bundle or the device are always raised.
    """

    def __init__(
        self,
        store: StrPath | None = None,
        reader: StrPath | None = None,
        answerer: StrPath | None = None,
        device: str | None = None,
        *,
        crop: bool = False,
        quality: str | None = None,
        min_confidence: float | None = None,
        upload_limit: int | None = None,
    ) -> None:
        settings = Settings.resolve(store, reader, answerer, device, quality, min_confidence)
        self.settings = settings
        self._store = Lazy(lambda: FeatureStore(settings.store))
        self._reader = Lazy(
            lambda: Reader(settings.reader, settings.device, crop, settings.quality)
        )
        self._answerer = Lazy(lambda: Answerer(settings.answerer, settings.device))
        role = CROP if crop else OCR
        self._photos = Lazy(lambda: CachedReader(self.store, self.reader, role, upload_limit))

    @property
    def store(self) -> FeatureStore:
        return self._store()

    @property
    def reader(self) -> Reader:
        return self._reader()

    @property
    def answerer(self) -> Answerer:
        return self._answerer()

    @property
    def index(self) -> SearchIndex:
        return SearchIndex(self.store)

    def with_answerer(self, bundle: StrPath | None) -> Self:
        """A pipeline with this one's store and reader. None is the built-in answerer."""
        folder = Path(bundle).expanduser().absolute() if bundle else None
        other = copy(self)
        other.settings = replace(self.settings, answerer=folder)
        other._answerer = Lazy(lambda: Answerer(folder, self.settings.device))
        return other

    def lookup(self, reference: str) -> ReadResult:
        """A stored photo's text, by id or corpus name. Never opens a path or runs a model."""
        return self._photos().lookup(reference)

    def search(self, text: str, limit: int = 20) -> list[Hit]:
        """The stored photos that have every word of `text`, best first."""
        return self.index.search(text, limit)

    def read(self, photo: PhotoInput) -> ReadResult:
        """The photo's text, from the store if it is there; otherwise read and stored."""
        return unwrap(self.read_batch([photo])[0])

    def read_batch(self, photos: Iterable[PhotoInput]) -> list[ReadResult | SignqaError]:
        return list(self.read_stream(photos))

    def read_stream(self, photos: Iterable[PhotoInput]) -> Iterator[ReadResult | SignqaError]:
        """`read_batch` for inputs of any length: results come as they are committed."""
        return self._photos().stream(photos)

    def ask(self, photo: PhotoInput, question: str) -> Answer:
        return unwrap(self.ask_batch([(photo, question)])[0])

    def ask_batch(self, queries: Iterable[tuple[PhotoInput, str]]) -> list[Answer | SignqaError]:
        return list(self.ask_stream(queries))

    def ask_stream(
        self, queries: Iterable[tuple[PhotoInput, str]]
    ) -> Iterator[Answer | SignqaError]:
        """`ask_batch` for inputs of any length."""
        for batch in batches(queries, QUESTION_BATCH):
            checked = [attempt(_check_query, query) for query in batch]
            yield from map_valid(self.answer_batch, map_valid(self._read_queries, checked))

    def answer_batch(self, queries: Sequence[tuple[ReadResult, str]]) -> list[Answer | SignqaError]:
        """The last step alone: photos that are read, with questions from `check_question`."""
        inputs = [(photo.reading, question) for photo, question in queries]
        predictions = run_isolated(self.answerer.answer, inputs)
        return [
            prediction if isinstance(prediction, SignqaError) else self.conclude(prediction, photo)
            for prediction, (photo, _) in zip(predictions, queries, strict=True)
        ]

    def conclude(self, prediction: Prediction, photo: ReadResult) -> Answer:
        """Withholds an answer that is below the minimum confidence."""
        if prediction.confidence < self.settings.min_confidence:
            prediction = Prediction(None, prediction.confidence, ())
        return Answer.of(prediction, photo)

    def close(self) -> None:
        """Lets go of the store. Nothing is lost without it."""
        if self._store.value is not None:
            self._store.value.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_queries(
        self, queries: Sequence[tuple[PhotoInput, str]]
    ) -> list[tuple[ReadResult, str] | SignqaError]:
        # A photo with many questions is opened and hashed once.
        photos = list(dict.fromkeys(photo for photo, _ in queries))
        outcomes = dict(zip(photos, self.read_stream(photos), strict=True))
        results: list[tuple[ReadResult, str] | SignqaError] = []
        for photo, question in queries:
            outcome, outcomes[photo] = outcomes[photo], as_repeat(outcomes[photo])
            results.append(outcome if isinstance(outcome, SignqaError) else (outcome, question))
        return results


def _check_query(query: tuple[PhotoInput, str]) -> tuple[PhotoInput, str]:
    return query[0], check_question(query[1])
