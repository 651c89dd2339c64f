"""Objects in the photo, each with a box, a label and a feature vector."""

import numpy as np

from featurestore.regions import Regions
from signqa.backends.graph import Array
from signqa.bundle import Bundle
from signqa.runtime import Runtime
from signqa.vision import vinvl
from signqa.vision.stage import ArrayStage, Network, StageSpec


class RegionSpec(StageSpec):
    """The defaults are VinVL's, which the models that take region features were designed for."""

    labels: list[str]
    min_score: float = 0.2
    min_regions: int = 10
    max_regions: int = 100
    attributes: list[str] | None = None

    def arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        """What to keep of a detector's outputs for a photo of this size."""
        corners, label_scores, features, *more = outputs
        scores = label_scores.max(1)
        count = np.clip((scores >= self.min_score).sum(), self.min_regions, self.max_regions)
        kept = np.argsort(-scores, kind="stable")[:count]
        kept = kept[scores[kept] > 0]  # which suppression leaves to a duplicate
        labels = label_scores[kept].argmax(1)
        regions = Regions(
            width,
            height,
            [self.labels[label] for label in labels],
            corners[kept].clip(0, 1) * np.array([width, height] * 2, np.float32),
            scores[kept],
            features[kept],
            vinvl.best_attributes(more[0][kept], self.attributes) if self.attributes else [],
        )
        return regions.to_arrays() | {"labels": labels.astype(np.int16)}


class RegionDetector(ArrayStage[RegionSpec]):
    """Gives the arrays of a `Regions`, best first, and `labels`, which index `label_names`.

    Any detector fits whose graph returns, for each candidate, its corners as fractions of the
    photo, a score for every label, its features and, optionally, a score for every attribute.
    """

    role = "regions"
    _revision = 2
    _suggested_export = "detr facebook/detr-resnet-50"
    _spec_type = RegionSpec

    @property
    def label_names(self) -> list[str]:
        return self.spec.labels

    def _open(self, files: Bundle, runtime: Runtime) -> Network:
        return files.by_kind({None: super()._open, vinvl.KIND: vinvl.VinvlGraphs})(files, runtime)

    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        return self.spec.arrays(outputs, width, height)
