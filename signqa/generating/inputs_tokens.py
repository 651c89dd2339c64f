"""Text as token ids, each tied to the box that it was read in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from tokenizers import Tokenizer

from signqa.errors import SignqaError
from signqa.text import canonical, normalise

SEPARATOR = "<c>"  # SaL's, after each word
# A token's row in a table of boxes. The words' own rows follow these.
UNPLACED, END_ROW, PAD_ROW, FIRST_ROW = range(4)


class Vocabulary:
    """Thread-safe. Text never yields a control token, whatever it spells."""

    def __init__(self, tokenizer: Tokenizer, lowercase: bool) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.spell = canonical if lowercase else normalise
        self.pad, self.eos, self._unknown = map(self.control, ("<pad>", "</s>", "<unk>"))
        added = tokenizer.get_added_tokens_decoder()
        self._controls = {number for number, token in added.items() if token.special}
        self._controls |= {self.pad, self.eos}
        self._word = lru_cache(maxsize=65536)(self._encode_word)

    def control(self, token: str) -> int:
        number: int | None = self._tokenizer.token_to_id(token)
        if number is None:
            raise SignqaError(f"the tokenizer has no {token} token")
        return number

    def encode(self, text: str) -> list[int]:
        """SentencePiece never joins words, so each is split once and remembered."""
        return [number for word in text.split() for number in self._word(word)]

    def decode(self, ids: Sequence[int]) -> str:
        return normalise(self._tokenizer.decode(list(ids), skip_special_tokens=True))

    def _encode_word(self, word: str) -> tuple[int, ...]:
        text = self.spell(word).encode(errors="replace").decode()  # a lone surrogate is refused
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        return tuple(self._unknown if number in self._controls else number for number in ids)


@dataclass
class Tokens:
    """A row of ids with each one's row in a table of boxes."""

    ids: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)

    def add(self, ids: Sequence[int], row: int = UNPLACED) -> Self:
        self.ids += ids
        self.rows += [row] * len(ids)
        return self

    def close(self, limit: int, eos: int, row: int = UNPLACED) -> Self:
        """Cuts the row so that it fits with its end mark."""
        del self.ids[limit - 1 :], self.rows[limit - 1 :]
        return self.add([eos], row)

    def fill(self, length: int, pad: int, row: int = UNPLACED) -> Self:
        return self.add([pad] * (length - len(self.ids)), row)

    @classmethod
    def of_words(cls, words: Iterable[Sequence[int]]) -> Self:
        tokens = cls()
        for row, ids in enumerate(words, FIRST_ROW):
            tokens.add(ids, row)
        return tokens
