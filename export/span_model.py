"""The answerer in PyTorch: a BERT encoder over words and layout, with kind and span heads."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from signqa.answering.decoding import KINDS
from signqa.answering.inputs import FEATURES, RELATIONS, Window

_WIDTH, _HEADS, _POSITIONS = 384, 12, 512
_EPSILON = 1e-5
_MASKED = -1e4
_POINTER = 32
_DROPOUT = 0.1
_RELATION_GAIN = 4  # a useful bias is several units, far larger than other weights


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.relate = nn.Parameter(torch.zeros(_HEADS, RELATIONS))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.merged_norm = nn.LayerNorm(_WIDTH, _EPSILON)
        self.expand = nn.Linear(_WIDTH, 4 * _WIDTH)
        self.project = nn.Linear(4 * _WIDTH, _WIDTH)
        self.projected_norm = nn.LayerNorm(_WIDTH, _EPSILON)
        self.drop = nn.Dropout(_DROPOUT)

    def forward(self, x: Tensor, relations: Tensor) -> Tensor:
        """Each head has its own liking for each relation. The last relation marks padding."""
        likings = functional.pad(self.relate * _RELATION_GAIN, (0, 1), value=_MASKED)
        bias = torch.unflatten(likings @ relations, 2, (x.shape[1], -1))
        heads = self.attend(x).unflatten(2, (3 * _HEADS, -1)).transpose(1, 2)
        query, key, value = (heads[:, i * _HEADS : (i + 1) * _HEADS] for i in range(3))
        weights = (query @ key.transpose(2, 3) * (_WIDTH / _HEADS) ** -0.5 + bias).softmax(-1)
        merged = self.merge((weights @ value).transpose(1, 2).flatten(2))
        x = self.merged_norm(x + self.drop(merged))
        projected = self.project(functional.gelu(self.expand(x)))
        result: Tensor = self.projected_norm(x + self.drop(projected))
        return result


class SpanModel(nn.Module):
    """A window to probabilities: of each kind of answer, and of each span by its two ends."""

    def __init__(self, vocabulary: int, layers: int) -> None:
        super().__init__()
        self.pieces = nn.Embedding(vocabulary, _WIDTH, padding_idx=0)
        self.positions = nn.Embedding(_POSITIONS, _WIDTH)
        self.features = nn.Linear(FEATURES, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH, _EPSILON)
        self.drop = nn.Dropout(_DROPOUT)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.kinds = nn.Linear(2 * _WIDTH, len(KINDS))
        self.ends = nn.Linear(_WIDTH, 2 + 2 * _POINTER)
        self.relate = nn.Parameter(torch.zeros(1, RELATIONS))

    def logits(self, pieces: Tensor, features: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        counts = (pieces > 0).float().sum(2, keepdim=True)
        places = torch.arange(pieces.shape[1])
        x = self.pieces(pieces).sum(2) / counts.clamp(min=1).sqrt()
        x = x + self.positions(places.clamp(max=_POSITIONS - 1)) + self.features(features)
        x = self.drop(self.norm(x))
        padding = (counts == 0).float().transpose(1, 2)[:, None].expand_as(relations[:, :1])
        relations = torch.cat([relations.float(), padding], 1).flatten(2)
        for layer in self.layers:
            x = layer(x, relations)
        ends = self.ends(x).float()
        # Feature 0 marks the photo's words, the only ones that an answer may point at.
        first, last = (ends[..., :2] + (1 - features[..., :1]) * _MASKED).unbind(2)
        # The two ends are also scored as a pair, or they could come from two answers.
        pairs = ends[..., 2 : 2 + _POINTER] @ ends[..., 2 + _POINTER :].transpose(1, 2) / _POINTER
        pairs = pairs + (self.relate * _RELATION_GAIN @ relations[:, :-1]).reshape_as(pairs)
        backwards = (places[:, None] > places).float() * _MASKED
        asked = (counts > 0) * (1 - features[..., :1])
        mean = (asked / asked.sum(1, keepdim=True)).transpose(1, 2) @ x
        # A product with one row an item would round differently for a batch of one.
        kinds = (torch.cat([x[:, :1], mean], 2) * self.kinds.weight).sum(2) + self.kinds.bias
        return kinds, first[..., None] + last[:, None] + backwards + pairs

    def forward(self, pieces: Tensor, features: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        kinds, spans = self.logits(pieces, features, relations)
        return kinds.softmax(1), spans.flatten(1).softmax(1).reshape_as(spans)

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
        state["positions.weight"] = bert["embeddings.position_embeddings.weight"][-_POSITIONS:]
        state["features.weight"] = torch.randn_like(self.features.weight) * 0.005
        state["features.bias"] = bert["embeddings.token_type_embeddings.weight"][0]
        self.load_state_dict({**self.state_dict(), **state})


def stack_windows(windows: Sequence[Window]) -> list[Tensor]:
    """The model's inputs for a batch, padded to its longest window."""
    columns = zip(*(window.feed.values() for window in windows), strict=True)
    stacked = []
    for arrays in columns:
        shape = max(array.shape for array in arrays)
        batch = np.zeros((len(arrays), *shape), arrays[0].dtype)
        for row, array in zip(batch, arrays, strict=True):
            row[tuple(map(slice, array.shape))] = array
        stacked.append(torch.from_numpy(batch))
    return stacked
