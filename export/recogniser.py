"""The line recogniser in PyTorch: PP-OCRv6's backbone under a Vietnamese CTC head."""

import unicodedata

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from signqa.reading.alphabet import ALPHABET
from signqa.reading.detector import ppocr_file

# Channels in, channels out (more halves the height), and whether the block gates its channels.
_BLOCKS = [(96, 96, True), (96, 96, False), (96, 96, False), (96, 192, False)]
_BLOCKS += [(192, 192, True), (192, 192, False)] * 3
_BLOCKS += [(192, 384, False), (384, 384, True), (384, 384, False)]
_HEAD_WIDTH = 256


class Stem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 48, 3, 2, 1)
        self.narrow = nn.Conv2d(48, 24, 2)
        self.widen = nn.Conv2d(24, 48, 2)
        self.merge = nn.Conv2d(96, 48, 3, 2, 1)
        self.last = nn.Conv2d(48, 96, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pad(self.first(x).relu(), (0, 1, 0, 1))
        detail = self.widen(functional.pad(self.narrow(x).relu(), (0, 1, 0, 1))).relu()
        x = torch.cat([functional.max_pool2d(x, 2, 1), detail], 1)
        return torch.relu(self.last(self.merge(x).relu()))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, gated: bool) -> None:
        super().__init__()
        self.residual = inputs == outputs
        stride = 1 if self.residual else (2, 1)
        self.spatial = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs)
        squeeze, excite = nn.Conv2d(inputs, inputs // 4, 1), nn.Conv2d(inputs // 4, inputs, 1)
        self.gate = nn.Sequential(squeeze, nn.ReLU(), excite, nn.Hardsigmoid()) if gated else None
        self.expand = nn.Conv2d(inputs, 2 * inputs, 1)
        self.project = nn.Conv2d(2 * inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.spatial(x)
        if self.gate is not None:
            x = x * self.gate(x.mean((2, 3), keepdim=True))
        mixed: Tensor = self.project(functional.gelu(self.expand(x)))
        return x + mixed if self.residual else mixed


class ContextBlock(nn.Module):
    """Mixes neighbouring columns, so that a letter's marks are judged within its syllable."""

    def __init__(self, kernel: int) -> None:
        super().__init__()
        width = _HEAD_WIDTH
        self.spatial = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), groups=width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        near = self.spatial(x[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]
        return torch.add(x, self.mix(near))


class Head(nn.Module):
    parts: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("parts", _letter_parts())
        self.column = nn.Sequential(nn.LayerNorm(3 * 384), nn.Linear(3 * 384, _HEAD_WIDTH))
        self.context = nn.Sequential(ContextBlock(5), ContextBlock(9), ContextBlock(15))
        self.score = nn.Sequential(
            nn.LayerNorm(_HEAD_WIDTH), nn.Linear(_HEAD_WIDTH, len(self.parts))
        )

    def forward(self, features: Tensor) -> Tensor:
        columns = self.column(features.permute(0, 3, 2, 1).flatten(2))
        return torch.matmul(self.score(self.context(columns)), self.parts)


class Recogniser(nn.Module):
    """RGB bytes (batch, 48, width, 3) to log-probabilities (batch, width / 4, alphabet)."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(Stem(), *(Block(*block) for block in _BLOCKS))
        self.head = Head()

    def forward(self, crops: Tensor) -> Tensor:
        features = self.backbone((crops.float() / 127.5 - 1).permute(0, 3, 1, 2))
        return functional.log_softmax(self.head(features).float(), -1)

    def load_ppocr_backbone(self) -> None:
        """Starts from the published weights, whose graph lists the convolutions in our order."""
        graph = onnx.load(ppocr_file("rec")).graph
        arrays = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
        arrays |= {
            node.output[0]: arrays[node.input[0]]
            for node in graph.node
            if node.op_type == "Identity" and node.input[0] in arrays
        }
        nodes = [node for node in graph.node if node.op_type != "Identity"]
        # Each convolution is followed by the addition of its bias.
        starts = [index for index, node in enumerate(nodes) if node.op_type == "Conv"]
        ours = [module for module in self.backbone.modules() if isinstance(module, nn.Conv2d)]
        for conv, index in zip(ours, starts, strict=False):
            weight, bias = arrays[nodes[index].input[1]], arrays[nodes[index + 1].input[1]]
            if conv is ours[0]:
                weight = weight.flip(1)  # trained on BGR
            conv.load_state_dict({"weight": weight, "bias": bias.flatten()})


def _letter_parts() -> Tensor:
    """Which parts (base letter, case, vowel mark, tone) add up to each character's score.

    A rare letter such as Ẵ then learns from every A, every breve and every tilde.
    """
    parts = [
        {*unicodedata.normalize("NFD", c.lower()).replace("đ", "d\u0335"), f"upper={c.isupper()}"}
        if c.isalpha()
        else {c}
        for c in ALPHABET
    ]
    return torch.tensor(
        [[name in own for own in parts] for name in sorted(set().union(*parts))]
    ).float()
