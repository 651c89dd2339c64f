"""The fusing transformer's settings, and its inputs in training and in serving alike."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveInt

from featurestore.records import VIT
from signqa.backends.graph import Array
from signqa.bundle import read_spec
from signqa.errors import BadSetting, MissingFeatures
from signqa.features import Features
from signqa.language.phobert import PieceTokenizer
from signqa.vision.encoder import layer_key

SPEC = "fusing.json"


class Pair(NamedTuple):
    """Layer 0 is the embeddings."""

    image: int
    text: int


class FusingSpec(BaseModel):
    """The model picks one of `answers`. None says that the photo does not tell."""

    pairs: list[Pair] = Field(min_length=1)
    width: PositiveInt
    heads: PositiveInt
    image_tokens: PositiveInt
    image_width: PositiveInt
    answers: list[str | None] = Field(min_length=1)


@dataclass(frozen=True)
class InputBuilder:
    spec: FusingSpec
    tokenizer: PieceTokenizer

    @classmethod
    def load(cls, file: Callable[[str], Path]) -> Self:
        return cls(read_spec(FusingSpec, file(SPEC)), PieceTokenizer.load(file))

    def files(self) -> dict[str, bytes]:
        return {SPEC: self.spec.model_dump_json().encode(), **self.tokenizer.files()}

    def build(self, photo: Features, question: str) -> dict[str, Array]:
        # ViVQA's questions have no question mark, and people's do.
        ids = self.tokenizer.encode(question.rstrip("?. "))
        return {"ids": np.array(ids, np.int64), "layers": image_layers(photo, self.spec.pairs)}


def image_layers(photo: Features, pairs: list[Pair]) -> Array:
    """Pairs by tokens by width, in the store's float16."""
    check_layers(stored := photo.arrays[VIT], pairs)
    return np.stack([stored[layer_key(pair.image)] for pair in pairs])


def check_layers(stored: Container[str], pairs: list[Pair]) -> None:
    if any(layer_key(pair.image) not in stored for pair in pairs):
        wanted = ",".join(map(str, sorted({pair.image for pair in pairs})))
        raise MissingFeatures(
            f"the ViT's layers {wanted} are needed: make a bundle with "
            f"`signqa export vit NAME --layers {wanted} -o DIR`, then pass --vision DIR"
        )


def parse_pairs(text: str) -> list[Pair]:
    found = [re.fullmatch(r"\s*([0-9]{1,3}):([0-9]{1,3})\s*", own) for own in text.split(",")]
    if not all(found):
        raise BadSetting(f"give layer pairs as IMAGE:TEXT, such as 0:0,6:6,12:12, not {text!r}")
    return [Pair(int(match[1]), int(match[2])) for match in found if match]
