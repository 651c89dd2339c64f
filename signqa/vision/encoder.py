"""Token features of the whole photo, from a ViT."""

import numpy as np

from signqa.backends.graph import Array
from signqa.vision.stage import ArrayStage, StageSpec

_LARGEST = float(np.finfo(np.float16).max)


def layer_key(layer: int) -> str:
    """The name of the array with transformers' `hidden_states[layer]`."""
    return f"layer{layer}"


class EncoderSpec(StageSpec):
    layers: list[int] | None = None  # the hidden states that the graph gives after the final one


class VisionEncoder(ArrayStage[EncoderSpec]):
    """Gives `tokens`: the final state of the class token, then of each patch, row by row.

    Each of the bundle's `layers` gives one more array like it.
    """

    role = "vision"
    _revision = 1
    _suggested_export = "vit google/vit-base-patch16-224"
    _spec_type = EncoderSpec

    def _arrays(self, outputs: list[Array], width: int, height: int) -> dict[str, Array]:
        names = ["tokens", *map(layer_key, self.spec.layers or ())]
        # Only the final state is normalised.
        states = [state.clip(-_LARGEST, _LARGEST).astype(np.float16) for state in outputs]
        return dict(zip(names, states, strict=True))
