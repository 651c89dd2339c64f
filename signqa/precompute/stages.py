"""Decoding and the models. The local job and the Ray Data job both run just these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, Self, TypeVar

from featurestore.batch import Batch
from featurestore.codec import Arrays
from featurestore.records import OCR, REGIONS, VIT, WORDS, Reading
from signqa import images
from signqa.backends.graph import Array
from signqa.batching import attempt, map_valid, run_isolated, unwrap
from signqa.errors import BadSetting, SignqaError
from signqa.readers import open_reader
from signqa.runtime import AUTO, Runtime
from signqa.settings import Quality, Settings
from signqa.vision.stages import open_stage

Content = TypeVar("Content")
Next = TypeVar("Next")

FEATURES = (OCR, WORDS, VIT, REGIONS)
GPU_BATCH = 8


@dataclass(frozen=True)
class Models:
    """Which models to run. Small enough to send to a worker, where the paths must hold too."""

    features: tuple[str, ...] = (OCR,)
    reader: Path | None = None
    vision: Path | None = None
    regions: Path | None = None
    runtime: Runtime = AUTO
    quality: Quality = "balanced"

    @classmethod
    def of(cls, settings: Settings, features: Sequence[str] | None = None) -> Self:
        """By default the text, and the features whose bundle the settings name."""
        vision, regions = settings.vision, settings.regions
        if features is None:
            features = [OCR, *(role for role, own in ((VIT, vision), (REGIONS, regions)) if own)]
        return cls(
            tuple(features), settings.reader, vision, regions, settings.runtime, settings.quality
        )

    @property
    def wants_gpus(self) -> bool:
        """On a cluster, whose driver may have no GPU of its own."""
        return self.runtime.device == "cuda" or self.runtime.on_gpu


@dataclass(frozen=True)
class Work(Generic[Content]):
    """A photo on its way through the stages: a file, then pixels, then features."""

    image_id: str
    missing: frozenset[str]  # fingerprints
    content: Content | SignqaError = field(repr=False)

    def holding(self, content: Next | SignqaError) -> "Work[Next]":
        return Work(self.image_id, self.missing, content)


def decode(batch: Sequence[Work[bytes]]) -> list[Work[Array]]:
    return [work.holding(attempt(images.decode, unwrap(work.content))) for work in batch]


class Extractor:
    """Thread-safe. A graph loads on first use, so a model with nothing to do costs nothing."""

    def __init__(self, models: Models) -> None:
        if not models.features or not set(models.features) <= set(FEATURES):
            given = ",".join(models.features)
            raise BadSetting(f"the features must be among {', '.join(FEATURES)}, not {given!r}")
        self._reader = reader = open_reader(models.reader, models.runtime, models.quality)
        roles = {*models.features, *([WORDS] * (OCR in models.features and reader.keeps_words))}
        bundles = {VIT: models.vision, REGIONS: models.regions}
        self._others = {
            role: open_stage(role, bundle, models.runtime)
            for role, bundle in bundles.items()
            if role in roles
        }
        self._fingerprints = {OCR: reader.fingerprint, WORDS: reader.words_fingerprint}
        self._fingerprints |= {role: model.fingerprint for role, model in self._others.items()}
        self.fingerprints = frozenset(self._fingerprints[role] for role in roles)

    def extract(self, batch: Sequence[Work[Array]]) -> list[Work[Batch]]:
        """Runs each model on the photos that lack its features."""
        errors = {w.image_id: w.content for w in batch if isinstance(w.content, SignqaError)}
        features = {work.image_id: Batch() for work in batch}
        lacking = {
            work.image_id: {role for role, own in self._fingerprints.items() if own in work.missing}
            for work in batch
        }
        for role in (WORDS, OCR, *self._others):  # the words come with the text
            due = [w for w in batch if role in lacking[w.image_id] and w.image_id not in errors]
            pixels = [unwrap(work.content) for work in due]
            results = map_valid(partial(run_isolated, partial(self._run, role)), pixels)
            for image_id, result in zip((w.image_id for w in due), results, strict=True):
                if isinstance(result, SignqaError):
                    errors[image_id] = result
                    continue
                for made in lacking[image_id] & result.keys():
                    key, content = (image_id, self._fingerprints[made]), result[made]
                    if isinstance(content, Reading):
                        features[image_id].add_reading(*key, content)
                    else:
                        features[image_id].add_arrays(*key, content, made)
                lacking[image_id] -= result.keys()
        return [w.holding(errors.get(w.image_id, features[w.image_id])) for w in batch]

    def _run(self, role: str, pixels: Sequence[Array]) -> list[dict[str, Reading | Arrays]]:
        if role == WORDS:
            return [{OCR: text, WORDS: words} for text, words in self._reader.read_words(pixels)]
        if role == OCR:
            return [{OCR: reading} for reading in self._reader.read(pixels)]
        return [{role: arrays} for arrays in self._others[role].extract(pixels)]
