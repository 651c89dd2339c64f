"""The published encoder that training starts from, cut down to Vietnamese and English."""

import json
from pathlib import Path

import wordfreq
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from export.span_model import SpanModel
from signqa.answering.inputs import SPECIAL_PIECES
from signqa.errors import SignqaError, reason
from signqa.reading.alphabet import ALPHABET
from signqa.text import canonical, strip_marks

# It ranks passages for questions, so it already compares the two word by word.
ENCODER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
_LAYERS = 10


def load_pretrained() -> tuple[SpanModel, Tokenizer]:
    source = json.loads(_download("tokenizer.json").read_bytes())
    pieces = [(piece, score) for piece, score in source["model"]["vocab"]]
    index = {piece: number for number, (piece, _) in enumerate(pieces)}
    vietnamese = [canonical(word) for word in wordfreq.top_n_list("vi", 12000)]
    words = [*vietnamese, *map(strip_marks, vietnamese), *wordfreq.top_n_list("en", 6000)]
    words += [f"{number:0{digits}}" for digits in (1, 2, 3) for number in range(1000)]
    words += [*map(str, range(1900, 2040)), *ALPHABET.lower()]
    used = set(_unigram(pieces, index["<unk>"]).encode(" ".join(words)).ids)
    used |= {index[character] for character in ALPHABET.lower() if character in index}
    special = [index[piece] for piece in SPECIAL_PIECES]
    kept = special + sorted(used - set(special))
    model = SpanModel(len(kept), _LAYERS)
    weights = load_file(_download("model.safetensors"))
    model.load_bert({name.removeprefix("roberta."): x for name, x in weights.items()}, kept)
    return model, _unigram([pieces[number] for number in kept], SPECIAL_PIECES.index("<unk>"))


def _download(name: str) -> Path:
    try:
        return Path(hf_hub_download(ENCODER, name))
    except OSError as error:
        raise SignqaError(
            f"cannot download {ENCODER}: {reason(error)} `--start built-in` needs no download."
        ) from error


def _unigram(pieces: list[tuple[str, float]], unknown: int) -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram(pieces, unknown, False))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer
