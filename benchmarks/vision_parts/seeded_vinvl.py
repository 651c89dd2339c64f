"""A VinVL checkpoint of any size with seeded random weights, for tests and timing."""

import torch

from export.vinvl.model import Sizes, VinVL

_SIDES = 32, 64, 128, 256, 512
# Gains that keep activations alive and boxes and labels varied, by the end of a layer's name.
_GAINS = {
    "stem.conv1": 0.02,
    "conv3": 0.15,
    "rpn.head.bbox_pred": 0.1,
    "cls_logits": 0.3,
    "cls_score": 0.8,
    "attr_score": 2,
}


def seeded_checkpoint(sizes: Sizes, seed: int = 0) -> dict[str, dict[str, torch.Tensor]]:
    """In the authors' layout."""
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in VinVL(sizes).state_dict().items()}
    random, weights = torch.Generator().manual_seed(seed), {}
    for name, shape in shapes.items():
        layer, _, part = name.rpartition(".")
        noise = torch.randn(shape, generator=random)
        if len(shape) > 1:
            gain = next((gain for end, gain in _GAINS.items() if layer.endswith(end)), 1)
            weights[name] = noise * gain * (2 / shape[1:].numel()) ** 0.5
        else:
            weights[name] = (noise / 10).exp() if part in ("weight", "running_var") else noise / 10
    sides = torch.tensor([[side / r**0.5, side * r**0.5] for r in (0.5, 1, 2) for side in _SIDES])
    weights["rpn.anchor_generator.cell_anchors.0"] = 7.5 + torch.cat([-sides, sides], 1).round() / 2
    copies = {
        name.replace("roi_heads.box.", "attribute."): tensor
        for name, tensor in weights.items()
        if "feature_extractor" in name
    }
    return {"model": {f"module.{name}": tensor for name, tensor in (weights | copies).items()}}
