"""Token features of the whole photo, from a ViT."""

import numpy as np

from signqa.graph import Array
from signqa.vision.stage import ArrayStage, StageSpec


class VisionEncoder(ArrayStage[StageSpec]):
    """Gives `tokens`: the final state of the class token, then of each patch, row by row."""

    role = "vision"
    _suggested_export = "vit google/vit-base-patch16-224"
    _spec_type = StageSpec

    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        # Layer normalisation comes last, so the values lie far inside float16's range.
        return {"tokens": outputs[0].astype(np.float16)}
