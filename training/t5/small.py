"""A small untrained T5 with a Vietnamese vocabulary, for training where ViT5 is too large."""

import io
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from transformers import T5Config, T5ForConditionalGeneration, T5Tokenizer

from export.pretrained import loading
from signqa.errors import SignqaError, reason
from signqa.reading.alphabet import ALPHABET
from signqa.text import canonical
from training.signs.generate import generate
from training.t5.copying import HEAD_WIDTH, wire_for_copying


def save_small_t5(
    folder: Path,
    texts: Iterable[str],
    *,
    vocabulary: int,
    width: int,
    layers: int,
    decoder_layers: int,
    signs: int,
    seed: int,
) -> None:
    """The vocabulary is learned from `texts` and that many generated `signs`, in lower case."""
    rng, corpus = random.Random(seed), list(texts)
    for reading, questions in (generate(rng) for _ in range(signs)):
        corpus += [*(line.text for line in reading.lines), *(own.text for own in questions)]
    try:
        model = _learn_pieces(corpus, vocabulary)
    except RuntimeError as error:  # as when the text has more characters than that
        raise SignqaError(f"cannot learn {vocabulary} pieces: {reason(error)}") from error
    splitter = sentencepiece.SentencePieceProcessor(model_proto=model)
    pieces = [(splitter.id_to_piece(n), splitter.get_score(n)) for n in range(len(splitter))]
    config = T5Config(
        vocab_size=len(pieces),
        d_model=width,
        d_kv=HEAD_WIDTH,
        num_heads=width // HEAD_WIDTH,
        d_ff=2 * width,
        num_layers=layers,
        num_decoder_layers=decoder_layers,
    )
    config.decoder_start_token_id = config.pad_token_id
    torch.manual_seed(seed)
    t5: Any = T5ForConditionalGeneration(config)
    wire_for_copying(t5, [piece for piece, _ in pieces])
    with loading(str(folder)):
        t5.save_pretrained(folder)
        T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(folder)
    (folder / "spiece.model").write_bytes(model)


def _learn_pieces(corpus: list[str], size: int) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        # Every letter that the reader writes gets a piece, so that any reading can be copied.
        sentence_iterator=map(canonical, [*corpus, *ALPHABET]),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1,
        normalization_rule_name="identity",
        max_sentencepiece_length=8,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()
