"""Objects in the photo, each with a box, a label and a feature vector."""

import numpy as np

from signqa.graph import Array
from signqa.vision.stage import ArrayStage, StageSpec


class RegionSpec(StageSpec):
    """The defaults are VinVL's, which the models that take region features were designed for."""

    labels: list[str]
    min_score: float = 0.2
    min_regions: int = 10
    max_regions: int = 100


class RegionDetector(ArrayStage[RegionSpec]):
    """Gives `boxes`, `scores`, `labels` and `features`, best first, and the photo's `size`.

    Any detector fits whose graph returns, for each candidate, its corners as fractions of the
    photo, a score for every label, and its features.
    """

    role = "regions"
    _suggested_export = "detr facebook/detr-resnet-50"
    _spec_type = RegionSpec

    @property
    def label_names(self) -> list[str]:
        return self.spec.labels

    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        corners, label_scores, features = outputs
        scores, spec = label_scores.max(1), self.spec
        count = np.clip((scores >= spec.min_score).sum(), spec.min_regions, spec.max_regions)
        kept = np.argsort(-scores, kind="stable")[:count]
        return {
            # Float16 would move a corner of a large photo by whole pixels.
            "boxes": corners[kept].clip(0, 1) * np.array([width, height] * 2, np.float32),
            "scores": scores[kept],
            "labels": label_scores[kept].argmax(1).astype(np.int16),
            "features": features[kept].astype(np.float16),
            "size": np.array([width, height], np.int32),
        }
