"""Loads PhoBERT, or another BERT-like encoder, with a tokenizer that needs no transformers."""

from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModel, AutoTokenizer, PhobertTokenizer

from export.pretrained import load_config, load_model, loading
from signqa.errors import SignqaError
from signqa.language.phobert import PieceSpec, PieceTokenizer

PHOBERT = "vinai/phobert-base"  # MIT, where phobert-base-v2 is AGPL
_HEADS = r"pooler|lm_head|cls\.|classifier|position_ids"
_END, _CONTINUED = "</w>", "@@"


def load_encoder(source: str) -> tuple[Any, PieceTokenizer]:
    """A transformers model without its pooler, by hub name or folder."""
    config = load_config(source, "roberta", "xlm-roberta", "bert")
    # PhoBERT also ships a tokenizer.json, which `AutoTokenizer` may prefer to the original files.
    named = getattr(config, "tokenizer_class", None) == PhobertTokenizer.__name__
    loader: Any = PhobertTokenizer if named else AutoTokenizer
    with loading(source):
        original = loader.from_pretrained(source, trust_remote_code=False)
        segmented = isinstance(original, PhobertTokenizer)
        tokenizer = _from_fastbpe(original) if segmented else original.backend_tokenizer
    if len(original) <= len(original.all_special_ids):  # what transformers makes of no files
        raise SignqaError(f"cannot load {source}: it has no tokenizer")
    # RoBERTa counts positions from past the padding id.
    unused = 0 if config.model_type == "bert" else config.pad_token_id + 1
    spec = PieceSpec(
        segmented=segmented,
        size=min(original.vocab_size if segmented else len(original), config.vocab_size),
        limit=config.max_position_embeddings - unused,
        start=original.cls_token_id,
        end=original.sep_token_id,
        pad=original.pad_token_id,
        unknown=original.unk_token_id,
    )
    return load_weights(source), PieceTokenizer(tokenizer, spec)


def load_weights(source: str) -> Any:
    """The model alone."""
    return load_model(source, AutoModel, _HEADS, add_pooling_layer=False)


def _from_fastbpe(original: Any) -> Tokenizer:
    """`vocab.txt` marks the pieces that a word goes on after; `tokenizers` marks the last one."""
    vocabulary = {
        piece.removesuffix(_CONTINUED) if piece.endswith(_CONTINUED) else piece + _END: number
        for piece, number in original.encoder.items()
    }
    merges = sorted(original.bpe_ranks, key=original.bpe_ranks.get)
    # Merges pass through pieces that the model has no row for. They get ids past its vocabulary.
    passing = {piece for pair in merges for piece in (*pair, "".join(pair))} - vocabulary.keys()
    vocabulary |= {piece: n for n, piece in enumerate(sorted(passing), original.vocab_size + 1)}
    unknown = original.unk_token + _END
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token=unknown, end_of_word_suffix=_END)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer
