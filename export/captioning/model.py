"""HSTFG and PhonoSTFG, which differ in a word's embedding and in the graph's edges."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from export.attention import MASKED
from export.captioning.decoder import Memory, PointerDecoder
from export.captioning.graph import GraphLayer, NodeSet
from signqa.captioning.inputs import Nodes
from signqa.captioning.spec import Spec
from signqa.captioning.wording import END
from signqa.generating.inputs import stack


def tensors_of(nodes: Sequence[Nodes], device: torch.device | None = None) -> dict[str, Tensor]:
    batch = stack([own.arrays for own in nodes])
    return {name: torch.as_tensor(array, device=device) for name, array in batch.items()}


class GatedFusion(nn.Module):
    """Chooses, for each dimension, between what a word looks like and what it means."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.visual = nn.Linear(spec.vector_width + spec.word_width, spec.width)
        self.linguistic = nn.Linear(spec.language_width, spec.width)
        self.visual_norm, self.linguistic_norm = nn.LayerNorm(spec.width), nn.LayerNorm(spec.width)
        self.gate = nn.Linear(2 * spec.width, spec.width)

    def forward(self, features: Tensor, states: Tensor) -> Tensor:
        visual = self.visual_norm(self.visual(features))
        linguistic = self.linguistic_norm(self.linguistic(states))
        gate = self.gate(torch.cat([visual, linguistic], -1)).sigmoid()
        fused: Tensor = gate * visual + (1 - gate) * linguistic
        return fused


class NodeEmbedding(nn.Module):
    def __init__(self, content: nn.Module, spec: Spec) -> None:
        super().__init__()
        self.content, self.box = content, nn.Linear(4, spec.width)
        self.content_norm, self.box_norm = nn.LayerNorm(spec.width), nn.LayerNorm(spec.width)
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, boxes: Tensor, *features: Tensor) -> Tensor:
        content = self.content_norm(self.content(*features))
        embedded: Tensor = self.dropout(content + self.box_norm(self.box(boxes)))
        return embedded


class CaptionModel(nn.Module):
    """Takes the arrays that `tensors_of` gives."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        seen = spec.vector_width + spec.word_width
        content = GatedFusion(spec) if spec.language_width else nn.Linear(seen, spec.width)
        self.words = NodeEmbedding(content, spec)
        if spec.region_width:
            self.regions = NodeEmbedding(nn.Linear(spec.region_width, spec.width), spec)
        self.graph = nn.ModuleList(GraphLayer(spec) for _ in range(spec.graph_layers))
        self.decoder = PointerDecoder(spec)

    def encode(self, arrays: Mapping[str, Tensor]) -> Memory:
        boxes, mask, scores = arrays["word_boxes"], arrays["word_mask"], arrays["word_scores"]
        streams = [arrays[name] for name in ("word_features", "word_states") if name in arrays]
        states = self.words(boxes, *streams)
        nodes = {"t": NodeSet(states, boxes, mask, scores, arrays.get("word_sounds"))}
        if self.spec.region_width:
            boxes, mask = arrays["region_boxes"], arrays["region_mask"]
            states = self.regions(boxes, arrays["region_features"])
            nodes["v"] = NodeSet(states, boxes, mask, mask.float())  # all fully confident
        for layer in self.graph:
            nodes = layer(nodes)
        found = nodes.values()
        return self.decoder.read([own.states for own in found], [own.mask for own in found])

    def follow(self, arrays: Mapping[str, Tensor], tokens: Tensor) -> Tensor:
        """The log-probabilities of every choice at each place of these captions."""
        previous = torch.cat([torch.full_like(tokens[:, :1], END), tokens[:, :-1]], 1)
        chances: Tensor = self.decoder(self.encode(arrays), previous)
        return chances

    def forward(self, choices: Tensor, right: Tensor, **arrays: Tensor) -> Tensor:
        """The loss. Each place has a few `choices`, and any that is `right` will do."""
        followed = (torch.rand(right.shape, device=right.device) * right).argmax(-1, keepdim=True)
        chances = self.follow(arrays, choices.gather(-1, followed)[..., 0]).gather(-1, choices)
        losses, counted = -chances.masked_fill(~right, MASKED).logsumexp(-1), right.any(-1)
        return ((losses * counted).sum(1) / counted.sum(1).clamp(min=1)).mean()
