"""A T5 and its tokenizer: published ones, and ones whose weights lie inside a larger file."""

from collections.abc import Mapping
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoTokenizer, T5ForConditionalGeneration
from transformers.initialization import no_init_weights
from transformers.utils.hub import cached_file

from export.pretrained import load_config, load_model, loading
from signqa.generating.inputs import TOKENIZER
from signqa.generating.inputs_tokens import SEPARATOR

# The first T5s have a bias here that nothing reads.
UNUSED = r"decoder\.block\.0\.layer\.1\.EncDecAttention\.relative_attention_bias"


def load_t5(source: str, **changes: Any) -> T5ForConditionalGeneration:
    config = load_config(source, "t5")
    config.update(changes)
    t5: T5ForConditionalGeneration = load_model(
        source, T5ForConditionalGeneration, UNUSED, config=config
    )
    return t5


def load_tokenizer(source: str, kind: str) -> Tokenizer:
    """The publisher's own `tokenizer.json`, or else one made from `spiece.model`."""
    with loading(source):
        path = cached_file(source, TOKENIZER, _raise_exceptions_for_missing_entries=False)
        if path is None:
            cached_file(source, "spiece.model")  # without it, transformers makes an empty one
        tokenizer: Tokenizer = (
            Tokenizer.from_file(path)
            if path
            else AutoTokenizer.from_pretrained(source).backend_tokenizer
        )
    if kind == "sal":
        tokenizer.add_special_tokens([SEPARATOR])
    return tokenizer


def t5_for(config: Any, weights: Mapping[str, Tensor], prefix: str) -> T5ForConditionalGeneration:
    """An unfilled T5 that suits the weights: in its vocabulary, and in tying its output or not."""
    shared, head = weights.get(f"{prefix}shared.weight"), weights.get(f"{prefix}lm_head.weight")
    if shared is not None:
        config.vocab_size = len(shared)
    config._attn_implementation = "eager"
    with no_init_weights():
        t5: Any = T5ForConditionalGeneration(config)
    t5.set_input_embeddings(t5.shared)
    if shared is None or head is None or torch.equal(shared, head):
        t5.lm_head.weight = t5.shared.weight
    else:
        t5.lm_head.weight = nn.Parameter(torch.empty_like(t5.shared.weight))
    unfilled: T5ForConditionalGeneration = t5
    return unfilled


def with_vocabulary(t5: T5ForConditionalGeneration, size: int) -> T5ForConditionalGeneration:
    """With rows for any new tokens. transformers' resizing would tie an untied output."""
    if (more := size - t5.config.vocab_size) <= 0:
        return t5
    weights = t5.state_dict()
    for name in "shared", "lm_head", "encoder.embed_tokens", "decoder.embed_tokens":
        table = weights[f"{name}.weight"]
        weights[f"{name}.weight"] = torch.cat([table, table.mean(0).expand(more, -1)])
    grown = t5_for(t5.config, weights, "")
    grown.load_state_dict(weights)
    return grown
