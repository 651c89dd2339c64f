"""Graph attention among a photo's words and regions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from export.attention import affinities, join_heads, split_heads
from signqa.captioning.language import SOUNDS
from signqa.captioning.spec import Spec

_BIAS_HIDDEN = 32
_LEAST_SIDE = 1e-3  # of the photo's


class NodeSet(NamedTuple):
    states: Tensor
    boxes: Tensor
    mask: Tensor
    scores: Tensor
    sounds: Tensor | None = None


def spatial_relations(queries: Tensor, keys: Tensor) -> Tensor:
    """Each key's offset in units of each query's size, and the log ratios of their sides."""
    own, other = queries[:, :, None], keys[:, None]
    size, others = ((x[..., 2:] - x[..., :2]).clamp(min=_LEAST_SIDE) for x in (own, other))
    offset = (other[..., :2] + other[..., 2:] - own[..., :2] - own[..., 2:]) / 2
    return torch.cat([offset / size, (others / size).log()], -1)


def sound_relations(codes: Tensor) -> Tensor:
    """Which traits each two words share."""
    return ((codes[:, :, None] == codes[:, None]) & (codes[:, None] > 0)).float()


def _bias(relations: int, heads: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(relations, _BIAS_HIDDEN), nn.ReLU(), nn.Linear(_BIAS_HIDDEN, heads)
    )


class Edges(nn.Module):
    """The messages along every edge of one type."""

    def __init__(self, spec: Spec, phonology: bool) -> None:
        super().__init__()
        self.heads = spec.heads
        self.query, self.key, self.value = (nn.Linear(spec.width, spec.width) for _ in range(3))
        self.spatial = _bias(4, spec.heads) if spec.spatial_bias else None
        self.phonological = _bias(SOUNDS, spec.heads) if phonology else None
        self.gate = nn.Linear(1, spec.heads) if spec.confidence_gate else None
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, to: NodeSet, of: NodeSet) -> Tensor:
        queries, keys = self.query(to.states), self.key(of.states)
        logits = affinities(split_heads(queries, self.heads), split_heads(keys, self.heads))
        if self.spatial is not None:
            logits = logits + self.spatial(spatial_relations(to.boxes, of.boxes)).movedim(3, 1)
        if self.phonological is not None and of.sounds is not None:
            logits = logits + self.phonological(sound_relations(of.sounds)).movedim(3, 1)
        present = of.mask[:, None, None]
        # A sliver of a box can get any bias. Where there are no senders, there is no message.
        weights = logits.masked_fill(~present, torch.finfo(logits.dtype).min).softmax(-1) * present
        if self.gate is not None:  # after the softmax, so that a doubtful word's share is lost
            weights = weights * self.gate(of.scores[..., None]).sigmoid().movedim(2, 1)[:, :, None]
        return join_heads(self.dropout(weights) @ split_heads(self.value(of.states), self.heads))


class GraphLayer(nn.Module):
    """Updates `t` (text) and `v` (regions) at once. Nodes that no edge leads to pass through."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.edges = nn.ModuleDict(
            {edge: Edges(spec, spec.phonology and edge == "tt") for edge in spec.edges}
        )
        targets = sorted({edge[1] for edge in spec.edges})
        self.outputs = nn.ModuleDict({kind: nn.Linear(spec.width, spec.width) for kind in targets})
        self.norms = nn.ModuleDict({kind: nn.LayerNorm(spec.width) for kind in targets})
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, nodes: dict[str, NodeSet]) -> dict[str, NodeSet]:
        updated = dict(nodes)
        for kind, output in self.outputs.items():
            own = nodes[kind]
            inbox = [send(own, nodes[x[0]]) for x, send in self.edges.items() if x[1] == kind]
            states = own.states + self.dropout(output(sum(inbox[1:], inbox[0])))
            updated[kind] = own._replace(states=self.norms[kind](states))
        return updated
