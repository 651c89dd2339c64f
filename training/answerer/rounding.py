"""Training through the 8-bit rounding that the bundle's weights will get.

A bundle's weights lie on the 8-bit grid, and fine-tuning moves most of them by less than half a
step. Rounding them only at the end would undo that, and serve another model than was trained.
"""

from torch import Tensor, nn
from torch.nn import functional

from export.quantise import LINEAR_LEVELS, is_large_linear, pack


class _RoundedLinear(nn.Linear):
    """Computes with the rounded weights. Their gradients add up in the exact ones."""

    def forward(self, x: Tensor) -> Tensor:
        rows, scales = pack(self.weight, LINEAR_LEVELS)
        error = rows * scales[:, None] - self.weight.detach()
        return functional.linear(x, self.weight + error, self.bias)


def round_while_training(model: nn.Module) -> None:
    """The weights keep their names."""
    for name, layer in list(model.named_modules()):
        if is_large_linear(layer):
            rounded = _RoundedLinear(layer.in_features, layer.out_features, device="meta")
            rounded.weight, rounded.bias = layer.weight, layer.bias
            model.set_submodule(name, rounded)
