"""A GRU that attends to a word's map and writes it symbol by symbol."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from export.swintextspotter.layers import project
from export.swintextspotter.sizes import Sizes
from signqa.spotting.alphabet import SYMBOLS

_SIDE = 16


class Energy(nn.Module):
    """One layer over [state; memory]. The memory's half is the same at every step."""

    def __init__(self, state: int, memory: int) -> None:
        super().__init__()
        self.attn = nn.Linear(state + memory, state)
        self.v = nn.Parameter(torch.zeros(state))

    def keys(self, memory: Tensor) -> Tensor:
        return functional.linear(memory, self.attn.weight[:, len(self.v) :], self.attn.bias)

    def forward(self, state: Tensor, keys: Tensor) -> Tensor:
        query = functional.linear(state, self.attn.weight[:, : len(self.v)])
        return ((keys + query[:, None]).tanh() @ self.v[:, None]).transpose(1, 2)


class Step(nn.Module):
    def __init__(self, state: int, memory: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(SYMBOLS), len(SYMBOLS))
        self.word_linear = nn.Linear(len(SYMBOLS), state)
        self.attn = Energy(state, memory)
        self.rnn = nn.GRUCell(state + memory, state)
        self.out = nn.Linear(state, len(SYMBOLS))

    def forward(
        self, memory: Tensor, keys: Tensor, symbols: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        context = (self.attn(state, keys).softmax(2) @ memory)[:, 0]
        state = self._advance(
            torch.cat([self.word_linear(self.embedding(symbols)), context], 1), state
        )
        return self.out(state), state

    def _advance(self, x: Tensor, state: Tensor) -> Tensor:
        """`self.rnn`, which by itself exports as sequence operators."""
        given = [project(x, self.rnn.weight_ih, self.rnn.bias_ih, part) for part in range(3)]
        held = [project(state, self.rnn.weight_hh, self.rnn.bias_hh, part) for part in range(3)]
        reset, keep = ((given[part] + held[part]).sigmoid() for part in range(2))
        fresh = (given[2] + reset * held[2]).tanh()
        return fresh + keep * (state - fresh)


class Speller(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        conv = nn.Conv2d(sizes.width, sizes.width, 3, 1, 1)
        self.seq_encoder = nn.Sequential(conv, nn.ReLU(inplace=True), nn.MaxPool2d(2))
        # Learned, despite the names.
        self.x_onehot, self.y_onehot = nn.Embedding(_SIDE, _SIDE), nn.Embedding(_SIDE, _SIDE)
        self.seq_decoder = Step(sizes.state, sizes.width + 2 * _SIDE)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """What `Step` attends to: the memory, and its keys."""
        maps = functional.interpolate(maps, (2 * _SIDE, 2 * _SIDE), mode="bilinear")
        cells = self.seq_encoder(maps).permute(0, 2, 3, 1)
        places = self.x_onehot.weight, self.y_onehot.weight[:, None]
        spread = (place.expand(maps.shape[0], _SIDE, _SIDE, _SIDE) for place in places)
        memory = torch.cat([cells, *spread], 3).flatten(1, 2)
        return memory, self.seq_decoder.attn.keys(memory)
