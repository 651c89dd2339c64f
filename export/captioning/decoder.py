"""The M4C decoder: each output is a word of the vocabulary, or a pointer at a word of the photo."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.attention import MASKED, affinities, join_heads, split_heads
from signqa.captioning.spec import Spec


class Memory(NamedTuple):
    """All that the outputs see of a photo. `caches` has each layer's keys, then its values."""

    words: Tensor
    pointer_keys: Tensor
    visible: Tensor  # which rows of the caches are no padding; the words come first
    caches: list[Tensor]


class BertLayer(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        width, self.heads = spec.width, spec.heads
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(spec.dropout)

    def entries(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
        logits = affinities(split_heads(self.query(x), self.heads), keys)
        seen = join_heads(logits.masked_fill(~visible[:, None], MASKED).softmax(-1) @ values)
        x = self.first_norm(x + self.dropout(self.mix(seen)))
        fed = self.narrow(functional.gelu(self.widen(x)))
        output: Tensor = self.second_norm(x + self.dropout(fed))
        return output


class PointerDecoder(nn.Module):
    """The nodes never see the outputs, so they pass through the layers once."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        width, self.size, self.longest = spec.width, len(spec.vocabulary), spec.longest
        # The original reads a blank question here, which is the same for every photo.
        self.prompt = nn.Parameter(torch.randn(1, 1, width))
        self.layers = nn.ModuleList(BertLayer(spec) for _ in range(spec.decoder_layers))
        self.classifier = nn.Linear(width, self.size)
        self.pointer_query, self.pointer_key = nn.Linear(width, width), nn.Linear(width, width)
        self.positions, self.origins = nn.Embedding(spec.longest, width), nn.Embedding(2, width)
        self.own_norm, self.copy_norm, self.place_norm = (nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(spec.dropout)

    def read(self, states: list[Tensor], masks: list[Tensor]) -> Memory:
        """The words, then any regions."""
        words = states[0]
        x = torch.cat([*states, self.prompt.expand(words.shape[0], 1, -1)], 1)
        visible = torch.cat([*masks, masks[0].new_ones(words.shape[0], 1)], 1)
        caches: list[Tensor] = []
        for layer in self._layers():
            caches += layer.entries(x)
            x = layer(x, *caches[-2:], visible[:, None])
        return Memory(words, self.pointer_key(_first(x, words.shape[1])), visible, caches)

    def forward(self, memory: Memory, previous: Tensor) -> Tensor:
        """The log-probabilities of what follows each of the `previous` outputs."""
        count, length = previous.shape
        positions = torch.arange(length, device=previous.device)
        causal = (positions <= positions[:, None]).expand(count, -1, -1)
        visible = torch.cat([memory.visible[:, None].expand(-1, length, -1), causal], 2)
        x = self._embed(previous, positions, memory.words)
        for number, layer in enumerate(self._layers()):
            pairs = zip(memory.caches[2 * number :], layer.entries(x), strict=False)
            x = layer(x, *(torch.cat(pair, 2) for pair in pairs), visible)
        return self._choose(x, memory)

    def with_room(self, memory: Memory) -> Memory:
        """Lengthens the caches for `step`."""
        caches = [functional.pad(cache, (0, 0, 0, self.longest)) for cache in memory.caches]
        return memory._replace(caches=caches)

    def step(self, memory: Memory, tokens: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
        """The best next tokens, their log-probabilities, and the caches with these tokens in."""
        written = torch.arange(self.longest, device=tokens.device) <= positions[:, None]
        visible = torch.cat([memory.visible, written], 1)[:, None]
        x = self._embed(tokens[:, None], positions[:, None], memory.words)
        rows = (memory.visible.shape[1] + positions)[:, None, None, None]
        caches: list[Tensor] = []
        for layer in self._layers():
            for entry in layer.entries(x):
                caches.append(memory.caches[len(caches)].scatter(2, rows.expand_as(entry), entry))
            x = layer(x, *caches[-2:], visible)
        chance, best = self._choose(x, memory)[:, 0].max(-1)
        return best, chance, *caches

    def _embed(self, tokens: Tensor, positions: Tensor, words: Tensor) -> Tensor:
        """An output comes back as its row of the classifier, or as the node that it copied."""
        copied = tokens >= self.size
        own = functional.embedding(tokens.clamp(max=self.size - 1), self.classifier.weight)
        copy = words.gather(1, (tokens - self.size).clamp(min=0)[..., None].expand_as(own))
        place = self.place_norm(self.positions(positions) + self.origins(copied.long()))
        chosen = torch.where(copied[..., None], self.copy_norm(copy), self.own_norm(own))
        embedded: Tensor = chosen + self.dropout(place)
        return embedded

    def _choose(self, x: Tensor, memory: Memory) -> Tensor:
        pointers = affinities(self.pointer_query(x), memory.pointer_keys)
        present = _first(memory.visible, memory.words.shape[1])[:, None]
        scores = torch.cat([self.classifier(x), pointers.masked_fill(~present, MASKED)], -1)
        return scores.float().log_softmax(-1)

    def _layers(self) -> list[BertLayer]:
        return [layer for layer in self.layers if isinstance(layer, BertLayer)]


def _first(rows: Tensor, count: int) -> Tensor:
    return rows.narrow(1, 0, count)
