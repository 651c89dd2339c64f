"""The Multi-layer Fusing Transformer. The ViT is not part of it: its layers come stored."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.attention import MASKED, affinities, join_heads, split_heads
from signqa.fusing.inputs import FusingSpec

_DROPOUT = 0.1


class CrossAttention(nn.Module):
    """One side's tokens attend to the other's, then pass a feed-forward layer."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.norm = nn.LayerNorm(width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, own: Tensor, other: Tensor, bias: Tensor | None = None) -> Tensor:
        # `chunk` and `unbind` would be exported as sequences, which only one back end runs.
        both, width = self.key_value(other), own.shape[-1]
        parts = self.query(own), both[..., :width], both[..., width:]
        query, key, value = (split_heads(x, self.heads) for x in parts)
        scores = affinities(query, key)
        weights = (scores if bias is None else scores + bias).softmax(-1)
        own = own + self.out(join_heads(weights @ value))
        fused: Tensor = self.norm(own + self.feed(own))
        return fused


class Fusion(nn.Module):
    """Joins one layer of each encoder, in both directions, into a vector."""

    def __init__(self, spec: FusingSpec, text_width: int) -> None:
        super().__init__()
        self.image = _projection(spec.image_width, spec.width)
        self.text = _projection(text_width, spec.width)
        self.text_to_image = CrossAttention(spec.width, spec.heads)
        self.image_to_text = CrossAttention(spec.width, spec.heads)

    def forward(self, image: Tensor, text: Tensor, mask: Tensor, bias: Tensor) -> Tensor:
        image, text = self.image(image), self.text(text)
        asked = (self.text_to_image(text, image) * mask[..., None]).sum(1) / mask.sum(1, True)
        return torch.cat([asked, self.image_to_text(image, text, bias).mean(1)], -1)


class FusingTransformer(nn.Module):
    """`encoder` is transformers' BERT or RoBERTa. It loses the layers that no pair takes."""

    def __init__(self, encoder: Any, spec: FusingSpec, pad: int) -> None:
        super().__init__()
        self.pairs, self.pad, self.config = spec.pairs, pad, encoder.config
        self.embeddings = encoder.embeddings
        self.text_layers = encoder.encoder.layer[: max(pair.text for pair in spec.pairs)]
        self.fusions = nn.ModuleList(Fusion(spec, self.config.hidden_size) for _ in spec.pairs)
        self.classifier = nn.Sequential(
            nn.Linear(2 * spec.width * len(spec.pairs), 2 * spec.width),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(2 * spec.width, len(spec.answers)),
        )

    def text_states(self, ids: Tensor, bias: Tensor) -> list[Tensor]:
        states = [self.embeddings(input_ids=ids, token_type_ids=torch.zeros_like(ids))]
        for layer in self.text_layers:
            states.append(layer(states[-1], bias))
        return states

    def forward(self, ids: Tensor, layers: Tensor, labels: Tensor | None = None) -> Tensor:
        """Each answer's probability; or, given the right ones' numbers, the loss."""
        mask = (ids != self.pad).float()
        bias = (1 - mask[:, None, None]) * MASKED
        text, image = self.text_states(ids, bias), layers.float()
        fused = [
            fusion(image[:, number], text[pair.text], mask, bias)
            for number, (fusion, pair) in enumerate(zip(self.fusions, self.pairs, strict=True))
        ]
        logits: Tensor = self.classifier(torch.cat(fused, -1))
        return logits.softmax(-1) if labels is None else functional.cross_entropy(logits, labels)


def _projection(given: int, width: int) -> nn.Module:
    """A ViT's inner layers differ in scale a hundredfold, so each is normalised first."""
    return nn.Sequential(
        nn.LayerNorm(given, elementwise_affine=False), nn.Linear(given, width), nn.LayerNorm(width)
    )
