"""Decoding and the models. The local job and the Ray Data job both run just these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from featurestore.batch import Batch
from featurestore.records import OCR, Reading
from signqa import images
from signqa.batching import attempt, map_valid, run_isolated, unwrap
from signqa.errors import BadSetting, SignqaError
from signqa.graph import Array
from signqa.reading.reader import Reader
from signqa.settings import Quality

if TYPE_CHECKING:
    from signqa.vision.stage import ArrayStage

Content = TypeVar("Content")
Next = TypeVar("Next")

VIT, REGIONS = "vit", "regions"
FEATURES = (OCR, VIT, REGIONS)
GPU_BATCH = 8


@dataclass(frozen=True)
class Models:
    """Which models to run. Small enough to send to a worker, where the paths must hold too."""

    features: tuple[str, ...] = (OCR,)
    reader: Path | None = None
    vision: Path | None = None
    regions: Path | None = None
    device: str = "auto"
    quality: Quality = "balanced"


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
        self._models = {feature: _open(feature, models) for feature in models.features}
        self.fingerprints = frozenset(model.fingerprint for model in self._models.values())

    def extract(self, batch: Sequence[Work[Array]]) -> list[Work[Batch]]:
        """Runs each model on the photos that lack its features."""
        errors = {w.image_id: w.content for w in batch if isinstance(w.content, SignqaError)}
        features = {work.image_id: Batch() for work in batch}
        for role, model in self._models.items():
            due = [w for w in batch if model.fingerprint in w.missing and w.image_id not in errors]
            pixels = [unwrap(work.content) for work in due]
            results = map_valid(partial(_run, model), pixels)
            for work, result in zip(due, results, strict=True):
                key = work.image_id, model.fingerprint
                if isinstance(result, SignqaError):
                    errors[work.image_id] = result
                elif isinstance(result, Reading):
                    features[work.image_id].add_reading(*key, result)
                else:
                    features[work.image_id].add_arrays(*key, result, role)
        return [w.holding(errors.get(w.image_id, features[w.image_id])) for w in batch]


def _run(
    model: "Reader | ArrayStage[Any]", pixels: Sequence[Array]
) -> Sequence[Reading | dict[str, Array] | SignqaError]:
    if isinstance(model, Reader):
        return run_isolated(model.read, pixels)
    return run_isolated(model.extract, pixels)


def _open(feature: str, models: Models) -> "Reader | ArrayStage[Any]":
    if feature == OCR:
        return Reader(models.reader, models.device, quality=models.quality)
    from signqa.vision.encoder import VisionEncoder
    from signqa.vision.regions import RegionDetector

    if feature == VIT:
        return VisionEncoder(models.vision, models.device)
    return RegionDetector(models.regions, models.device)
