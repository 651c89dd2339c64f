"""Photo and question in, answer out. The commands and the server are built on these steps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from featurestore.store import FeatureStore
from signqa.answering.answerer import Answerer
from signqa.answering.prediction import Prediction
from signqa.batching import attempt, batches, map_valid, run_isolated, unwrap
from signqa.cached_reader import CachedReader, as_repeat
from signqa.errors import SignqaError
from signqa.lazy import Lazy
from signqa.photos import Photo
from signqa.questions import check_question
from signqa.reading.reader import Reader
from signqa.results import Answer, ReadResult
from signqa.settings import Settings, StrPath

QUESTION_BATCH = 64


class Pipeline:
    """Thread-safe. The store and the models open on first use.

    A photo is a path, the file's bytes, or a stored photo's id. Single forms raise a
    `SignqaError`; batch forms return it in that item's place. Faults of the store, a bundle or the
    device are always raised.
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
    ) -> None:
        settings = Settings.resolve(store, reader, answerer, device, quality, min_confidence)
        self.settings = settings
        self._store = Lazy(lambda: FeatureStore(settings.store))
        self._reader = Lazy(
            lambda: Reader(settings.reader, settings.device, crop, settings.quality)
        )
        self._answerer = Lazy(lambda: Answerer(settings.answerer, settings.device))
        self._photos = Lazy(lambda: CachedReader(self.store, self.reader))

    @property
    def store(self) -> FeatureStore:
        return self._store()

    @property
    def reader(self) -> Reader:
        return self._reader()

    @property
    def answerer(self) -> Answerer:
        return self._answerer()

    def lookup(self, image_id: str) -> ReadResult:
        """A stored photo's text. Unlike `read`, never opens a path, so it suits untrusted ids."""
        return self._photos().lookup(image_id)

    def read(self, photo: Photo) -> ReadResult:
        """The photo's text, from the store if it is there; otherwise read and stored."""
        return unwrap(self.read_batch([photo])[0])

    def read_batch(self, photos: Iterable[Photo]) -> list[ReadResult | SignqaError]:
        return list(self.read_stream(photos))

    def read_stream(self, photos: Iterable[Photo]) -> Iterator[ReadResult | SignqaError]:
        """`read_batch` for inputs of any length: results come as they are committed."""
        return self._photos().stream(photos)

    def ask(self, photo: Photo, question: str) -> Answer:
        return unwrap(self.ask_batch([(photo, question)])[0])

    def ask_batch(self, queries: Iterable[tuple[Photo, str]]) -> list[Answer | SignqaError]:
        return list(self.ask_stream(queries))

    def ask_stream(self, queries: Iterable[tuple[Photo, str]]) -> Iterator[Answer | SignqaError]:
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
        self, queries: Sequence[tuple[Photo, str]]
    ) -> list[tuple[ReadResult, str] | SignqaError]:
        # A photo with many questions is opened and hashed once.
        photos = list(dict.fromkeys(photo for photo, _ in queries))
        outcomes = dict(zip(photos, self.read_stream(photos), strict=True))
        results: list[tuple[ReadResult, str] | SignqaError] = []
        for photo, question in queries:
            outcome, outcomes[photo] = outcomes[photo], as_repeat(outcomes[photo])
            results.append(outcome if isinstance(outcome, SignqaError) else (outcome, question))
        return results


def _check_query(query: tuple[Photo, str]) -> tuple[Photo, str]:
    return query[0], check_question(query[1])
