"""The answerer in PyTorch: a BERT encoder over words and layout, with kind and span heads."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from signqa.answering.decoding import KINDS
from signqa.answering.inputs import FEATURES

_WIDTH, _HEADS, _POSITIONS = 384, 12, 512
_EPSILON = 1e-12
_MASKED = -1e4


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.merged_norm = nn.LayerNorm(_WIDTH, _EPSILON)
        self.expand = nn.Linear(_WIDTH, 4 * _WIDTH)
        self.project = nn.Linear(4 * _WIDTH, _WIDTH)
        self.projected_norm = nn.LayerNorm(_WIDTH, _EPSILON)

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        heads = self.attend(x).unflatten(2, (3 * _HEADS, -1)).transpose(1, 2)
        query, key, value = (heads[:, i * _HEADS : (i + 1) * _HEADS] for i in range(3))
        weights = (query @ key.transpose(2, 3) * (_WIDTH / _HEADS) ** -0.5 + padding).softmax(-1)
        x = self.merged_norm(x + self.merge((weights @ value).transpose(1, 2).flatten(2)))
        result: Tensor = self.projected_norm(x + self.project(functional.gelu(self.expand(x))))
        return result


class SpanModel(nn.Module):
    """A window's pieces and features to probabilities: of each kind, first word and last word."""

    def __init__(self, vocabulary: int, layers: int) -> None:
        super().__init__()
        self.pieces = nn.Embedding(vocabulary, _WIDTH, padding_idx=0)
        self.positions = nn.Embedding(_POSITIONS, _WIDTH)
        self.features = nn.Linear(FEATURES, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH, _EPSILON)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.head = nn.Linear(_WIDTH, 2 + len(KINDS))

    def logits(self, pieces: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        counts = (pieces > 0).float().sum(2, keepdim=True)
        places = torch.arange(pieces.shape[1]).clamp(max=_POSITIONS - 1)
        x = self.pieces(pieces).sum(2) / counts.clamp(min=1).sqrt()
        x = self.norm(x + self.positions(places) + self.features(features))
        padding = (counts == 0).float().transpose(1, 2)[:, None] * _MASKED
        for layer in self.layers:
            x = layer(x, padding)
        scores = self.head(x)
        # Feature 0 marks the photo's words, the only ones that an answer may point at.
        pointers = scores[..., :2] + (1 - features[..., :1]) * _MASKED
        return scores[:, 0, 2:], pointers[..., 0], pointers[..., 1]

    def forward(self, pieces: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        return tuple(scores.softmax(-1) for scores in self.logits(pieces, features))

    def load_bert(self, bert: Mapping[str, Tensor], kept_pieces: list[int]) -> None:
        """Starts from a published encoder's lower layers and the embeddings of `kept_pieces`."""
        names = {"norm": ["embeddings.LayerNorm"]}
        for number in range(len(self.layers)):
            theirs = {
                "attend": [f"attention.self.{part}" for part in ("query", "key", "value")],
                "merge": ["attention.output.dense"],
                "merged_norm": ["attention.output.LayerNorm"],
                "expand": ["intermediate.dense"],
                "project": ["output.dense"],
                "projected_norm": ["output.LayerNorm"],
            }
            names |= {
                f"layers.{number}.{ours}": [f"encoder.layer.{number}.{part}" for part in parts]
                for ours, parts in theirs.items()
            }
        state = {
            f"{ours}.{kind}": torch.cat([bert[f"{part}.{kind}"] for part in parts])
            for ours, parts in names.items()
            for kind in ("weight", "bias")
        }
        state["pieces.weight"] = bert["embeddings.word_embeddings.weight"][kept_pieces]
        state["pieces.weight"][0] = 0
        state["positions.weight"] = bert["embeddings.position_embeddings.weight"]
        state["features.weight"] = torch.randn_like(self.features.weight) * 0.005
        state["features.bias"] = bert["embeddings.token_type_embeddings.weight"][0]
        self.load_state_dict({**self.state_dict(), **state})
