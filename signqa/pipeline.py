"""Photo and question in, answer out. The commands and the server are built on these steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Self

from featurestore.interface import PhotoStore
from featurestore.records import CROP, OCR, REGIONS, VIT, WORDS
from featurestore.store import FeatureStore
from signqa.answerers import (
    AnyAnswerer,
    Captioner,
    open_answerer,
    open_captioner,
    predict,
)
from signqa.answering.prediction import Prediction
from signqa.backends.graph import photos_at_once
from signqa.batching import attempt, batches, map_valid, run_isolated, unwrap
from signqa.errors import SignqaError
from signqa.features import Needs
from signqa.lazy import Lazy
from signqa.photos import Photo
from signqa.questions import check_question
from signqa.readers import TextReader, WordExtractor, open_reader
from signqa.results import Answer, Caption, ReadResult
from signqa.search.index import Hit, SearchIndex
from signqa.settings import Settings, StrPath, bundle_path
from signqa.storing.cached_reader import (
    GROUP_PHOTOS,
    CachedReader,
    PhotoInput,
    Stored,
    Upload,
    as_repeat,
)
from signqa.storing.feature_supply import ArrayModel, FeatureSupply, Wanted
from signqa.vision.stages import open_stage

QUESTION_BATCH = 64
CAPTION_BATCH = 16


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
        upload_limit: int | None = None,
        open_store: Callable[[], PhotoStore] | None = None,
        **more: Any,
    ) -> None:
        """`more` takes the other `Settings`, such as `quality` and `vision`.

        With `open_store`, photos are kept in the store that it gives, such as a cluster's.
        """
        settings = Settings.resolve(store, reader=reader, answerer=answerer, device=device, **more)
        self.settings, runtime = settings, settings.runtime
        self._store = Lazy(lambda: FeatureStore(settings.store))
        self._reader = Lazy(lambda: open_reader(settings.reader, runtime, settings.quality, crop))
        self._answerer = Lazy(lambda: open_answerer(settings))
        self._captioner = Lazy(lambda: open_captioner(settings.captioner, runtime))
        kept = Lazy(open_store or self._store)
        self._supply = Lazy(lambda: FeatureSupply(kept(), self.array_models))
        self._array_models = Lazy(self._open_array_models)
        self._group = Lazy(lambda: max(GROUP_PHOTOS, photos_at_once(runtime)))
        role = CROP if crop else OCR
        self._photos = Lazy(
            lambda: CachedReader(kept(), self.reader, role, upload_limit, self._group())
        )

    @classmethod
    def of(cls, settings: Settings, **options: Any) -> Self:
        """`options` are the constructor's that are not settings."""
        return cls(**asdict(settings), **options)

    @property
    def store(self) -> FeatureStore:
        return self._store()

    @property
    def reader(self) -> TextReader:
        return self._reader()

    @property
    def answerer(self) -> AnyAnswerer:
        return self._answerer()

    @property
    def captioner(self) -> Captioner:
        return self._captioner()

    @property
    def array_models(self) -> dict[str, ArrayModel]:
        """By role."""
        return self._array_models()

    @property
    def supply(self) -> FeatureSupply:
        return self._supply()

    @property
    def index(self) -> SearchIndex:
        return SearchIndex(self.store)

    def with_answerer(self, bundle: StrPath | None) -> Self:
        """A pipeline with this one's store and reader. None is the built-in answerer."""
        other = copy(self)
        other.settings = replace(self.settings, answerer=bundle_path(bundle))
        other._answerer = Lazy(lambda: open_answerer(other.settings))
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

    def features_stream(
        self, photos: Iterable[PhotoInput], needs: Needs
    ) -> Iterator[ReadResult | SignqaError]:
        """`read_stream`, with the arrays that `needs` names. Missing ones are made and stored."""
        if not needs:
            yield from self.read_stream(photos)
            return
        for group in batches(photos, self._group()):
            wanted = [
                found if isinstance(found, SignqaError) else Wanted(found, needs, _file_of(photo))
                for photo, found in zip(group, self.read_stream(group), strict=True)
            ]
            yield from map_valid(self.supply.complete, wanted)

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
        """The last step alone: photos from `features_stream`, questions from `check_question`."""
        inputs = [(photo.features, question) for photo, question in queries]
        predictions = predict(self.answerer, inputs)
        return [
            prediction if isinstance(prediction, SignqaError) else self.conclude(prediction, photo)
            for prediction, (photo, _) in zip(predictions, queries, strict=True)
        ]

    def conclude(self, prediction: Prediction, photo: ReadResult) -> Answer:
        return conclude(prediction, photo, self.settings.min_confidence)

    def caption(self, photo: PhotoInput) -> Caption:
        return unwrap(self.caption_batch([photo])[0])

    def caption_batch(self, photos: Iterable[PhotoInput]) -> list[Caption | SignqaError]:
        return list(self.caption_stream(photos))

    def caption_stream(self, photos: Iterable[PhotoInput]) -> Iterator[Caption | SignqaError]:
        for batch in batches(self.features_stream(photos, self.captioner.needs), CAPTION_BATCH):
            yield from map_valid(self.describe_batch, batch)

    def describe_batch(self, photos: Sequence[ReadResult]) -> list[Caption | SignqaError]:
        """The last step of captioning alone, for photos from `features_stream`."""
        predictions = run_isolated(self.captioner.caption, [photo.features for photo in photos])
        return [
            prediction if isinstance(prediction, SignqaError) else Caption.of(prediction, photo)
            for prediction, photo in zip(predictions, photos, strict=True)
        ]

    def close(self) -> None:
        """Lets go of the store. Nothing is lost without it."""
        if self._store.value is not None:
            self._store.value.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_array_models(self) -> dict[str, ArrayModel]:
        models: dict[str, ArrayModel] = {WORDS: WordExtractor(self.reader)}
        for role, bundle in (VIT, self.settings.vision), (REGIONS, self.settings.regions):
            if bundle:
                models[role] = open_stage(role, bundle, self.settings.runtime)
        return models

    def _read_queries(
        self, queries: Sequence[tuple[PhotoInput, str]]
    ) -> list[tuple[ReadResult, str] | SignqaError]:
        # A photo with many questions is opened and hashed once.
        photos = list(dict.fromkeys(photo for photo, _ in queries))
        found = self.features_stream(photos, self.answerer.needs)
        outcomes = dict(zip(photos, found, strict=True))
        results: list[tuple[ReadResult, str] | SignqaError] = []
        for photo, question in queries:
            outcome, outcomes[photo] = outcomes[photo], as_repeat(outcomes[photo])
            results.append(outcome if isinstance(outcome, SignqaError) else (outcome, question))
        return results


def conclude(prediction: Prediction, photo: ReadResult, min_confidence: float) -> Answer:
    """Withholds an answer that is below the minimum confidence."""
    if prediction.confidence < min_confidence:
        prediction = replace(prediction, answer=None, evidence=())
    return Answer.of(prediction, photo)


def _file_of(photo: PhotoInput) -> Photo | None:
    if isinstance(photo, Stored):
        return None
    return photo.data if isinstance(photo, Upload) else photo


def _check_query(query: tuple[PhotoInput, str]) -> tuple[PhotoInput, str]:
    photo, question = query
    if not isinstance(photo, str | bytes | PathLike | Upload | Stored):
        raise TypeError(f"a photo is a path, a file's bytes or an id, not {type(photo).__name__}")
    return photo, check_question(question)
