"""Starting weights with which a new T5 already continues a stretch of its input.

Most answers quote the sign, and copying is what random weights are slowest to learn. So the first
layer writes each token's two predecessors into spare dimensions, and the last cross-attention
looks for the token that follows the decoder's own last two. Training is free to change all of it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from signqa.text import strip_marks

HEAD_WIDTH = 32
_FOCUS = 8.0  # the bias that makes a head look at one place
_MATCH = 0.3  # a matching dimension's share of an attention logit
_LAST = 20  # dimensions that compare the last token; the head's others compare the one before
_COPY_GAIN = 2.0  # the copied token must outweigh the decoder's own input
_QUIET = 0.3  # on the random layers' outputs, so that they do not drown the rest at first
_RIGHT = 16  # buckets from here on are tokens further right
_TWIN_HEAD = 5


@torch.no_grad()
def wire_for_copying(t5: Any, pieces: Sequence[str]) -> None:
    width = t5.config.d_model
    content = width - 2 * HEAD_WIDTH
    slots = content, content + HEAD_WIDTH  # for the previous token, and the one before it
    t5.shared.weight.zero_()
    t5.shared.weight[:, :content] = _embeddings(pieces, content) * (width / content) ** 0.5
    for name, weights in t5.named_parameters():
        if name.endswith((".o.weight", ".wo.weight")):
            weights *= _QUIET
    encoder, decoder = (own.block[0].layer[0].SelfAttention for own in (t5.encoder, t5.decoder))
    _place_heads(encoder.relative_attention_bias.weight)
    decoder.relative_attention_bias.weight[1, 0] = _FOCUS
    _carry(encoder, head=0, source=0, target=slots[0])
    _carry(encoder, head=1, source=0, target=slots[1])
    _carry(decoder, head=0, source=0, target=slots[1])
    # This head finds a token's twins, such as the question's words on the sign.
    for block in t5.encoder.block:
        _compare(block.layer[0].SelfAttention, _TWIN_HEAD * HEAD_WIDTH, 0, 0, HEAD_WIDTH)
    cross = t5.decoder.block[-1].layer[1].EncDecAttention
    for head in range(content // HEAD_WIDTH):
        row = head * HEAD_WIDTH
        _compare(cross, row, 0, slots[0], _LAST)
        _compare(cross, row + _LAST, slots[1], slots[1], HEAD_WIDTH - _LAST)
        _carry(cross, head, row, row, _COPY_GAIN)


def _embeddings(pieces: Sequence[str], width: int) -> Tensor:
    """Pieces start alike if they differ only in diacritics, or in starting a word."""

    def by(keys: Sequence[str]) -> Tensor:
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return torch.randn(len(numbers), width)[[numbers[key] for key in keys]]

    stems = [piece.lstrip("▁") for piece in pieces]
    shares = (pieces, 0.4), (stems, 0.3), ([*map(strip_marks, stems)], 0.3)
    vectors = torch.stack([by(keys) * share**0.5 for keys, share in shares]).sum(0)
    # Equal lengths make each piece most like itself in the dimensions that are compared.
    vectors[:, :_LAST] /= vectors[:, :_LAST].square().mean(1, keepdim=True).sqrt()
    return vectors


def _place_heads(bias: Tensor) -> None:
    """`bias` has a row for each bucket of distance, and a column for each head."""
    bias[1, 0] = bias[2, 1] = bias[_RIGHT + 1, 2] = _FOCUS
    nearby = (4 - 0.6 * torch.arange(1, _RIGHT)).clamp(min=-2)
    bias[:, 3:5] = -2
    bias[1:_RIGHT, 3] = bias[_RIGHT + 1 :, 4] = nearby
    bias[0, _TWIN_HEAD] = -_FOCUS


def _carry(attention: Any, head: int, source: int, target: int, gain: float = 1) -> None:
    """Makes a head move a slice of the attended token's state to a slice of its own."""
    own, eye = slice(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH), torch.eye(HEAD_WIDTH)
    attention.v.weight[own] = attention.o.weight[:, own] = 0
    attention.v.weight[own, source : source + HEAD_WIDTH] = eye
    attention.o.weight[target : target + HEAD_WIDTH, own] = gain * eye


def _compare(attention: Any, row: int, query: int, key: int, count: int) -> None:
    """Makes `count` of the heads' dimensions, from `row` on, match one slice against another."""
    rows, eye = slice(row, row + count), torch.eye(count)
    attention.q.weight[rows] *= _QUIET
    attention.k.weight[rows] *= _QUIET
    attention.q.weight[rows, query : query + count] += _MATCH * eye
    attention.k.weight[rows, key : key + count] += eye
