"""Turns a photo's features and a question into a T5 answerer's arrays, to train or to serve."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from featurestore.records import REGIONS, VIT, WORDS
from featurestore.regions import Regions
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.bundle import read_spec
from signqa.errors import MissingFeatures
from signqa.features import Features
from signqa.generating import inputs_photo as photo
from signqa.generating.inputs_spec import InputSpec
from signqa.generating.inputs_tokens import (
    END_ROW,
    FIRST_ROW,
    PAD_ROW,
    SEPARATOR,
    UNPLACED,
    Tokens,
    Vocabulary,
)

__all__ = ["AXES", "SPEC", "TOKENIZER", "InputBuilder", "InputSpec", "stack"]

SPEC, TOKENIZER = "inputs.json", "tokenizer.json"
# The name of each array's first axis, whose length varies.
AXES = {
    **dict.fromkeys(("ids", "mask", "layout", "placed", "cells"), "tokens"),
    **dict.fromkeys(("word_rows", "region_rows"), "tokens"),
    **dict.fromkeys(("word_boxes", "word_features"), "words"),
    **dict.fromkeys(("region_boxes", "region_features"), "regions"),
    "image": "patches",
}
_PUBLISHED_WORDS, _REGIONS = 50, 25
_SAL_END = 0.9999
_FIELDS = re.compile(r"\{(question|text)\}")

NamedArrays = dict[str, Array]


def stack(examples: Sequence[Mapping[str, Array]]) -> NamedArrays:
    """A batch, padded on the right with zeros."""
    batch = {}
    for name, first in examples[0].items():
        longest = max(len(example[name]) for example in examples)
        batch[name] = np.zeros((len(examples), longest, *first.shape[1:]), first.dtype)
        for row, example in zip(batch[name], examples, strict=True):
            row[: len(example[name])] = example[name]
    return batch


class InputBuilder:
    """Thread-safe. The decoder starts from `pad`, and an empty answer means that there is none."""

    def __init__(self, spec: InputSpec, tokenizer: Tokenizer) -> None:
        self.spec, self.tokenizer = spec, tokenizer
        self.vocabulary = Vocabulary(tokenizer, spec.lowercase)
        self.pad, self.eos = self.vocabulary.pad, self.vocabulary.eos
        self.encode, self.decode = self.vocabulary.encode, self.vocabulary.decode
        self._after_word = [self.vocabulary.control(SEPARATOR)] if spec.kind == "sal" else []

    @classmethod
    def load(cls, file: Callable[[str], Path]) -> Self:
        spec = read_spec(InputSpec, file(SPEC))
        return cls(spec, Tokenizer.from_file(str(file(TOKENIZER))))

    def files(self) -> dict[str, bytes]:
        spec = self.spec.model_dump_json(indent=2)
        return {SPEC: spec.encode(), TOKENIZER: self.tokenizer.to_str().encode()}

    def target(self, answer: str) -> list[int]:
        return Tokens().add(self.encode(answer)).close(self.spec.answer_tokens, self.eos).ids

    def build(self, features: Features, question: str) -> NamedArrays:
        spec = self.spec
        if spec.kind == "text":
            arrays = self._prompt(features, question)
        elif spec.kind == "sal":
            arrays = self._sal(features, question)
        else:
            arrays = (self._published if spec.published else self._lines)(features, question)
        if VIT in spec.roles:
            tokens = self._checked(VIT, features.arrays[VIT]["tokens"])
            arrays["image"] = photo.pooled(tokens, spec.grid)
        return arrays

    def _prompt(self, features: Features, question: str) -> NamedArrays:
        spec = self.spec
        text = spec.line_break.join(line.text for line in features.lines) if spec.ocr else ""
        given = {
            "question": self._fitting(question, spec.question_tokens),
            "text": self._fitting(text, spec.ocr_tokens),
        }
        prompt = _FIELDS.sub(lambda match: given[match[1]], spec.prompt)
        return _row(Tokens().add([*self.encode(prompt), self.eos]))

    def _fitting(self, text: str, limit: int) -> str:
        ids = self.encode(text)
        return text if len(ids) < limit else self.decode(ids[: limit - 1])

    def _question(self, question: str) -> Tokens:
        spec, tokens = self.spec, Tokens()
        if not spec.published:
            question = question.rstrip(" ?")  # people type it or not, and mean the same
        elif spec.kind == "blip2":
            question = question.lower().replace("?", "")
        else:
            tokens.add([self.pad])
        tokens.add(self.encode(question)).close(spec.question_tokens, self.eos)
        if spec.published and spec.kind != "prestu":
            tokens.fill(spec.question_tokens, self.pad)
        return tokens

    def _lines(self, features: Features, question: str) -> NamedArrays:
        """The question, then the lines in reading order, each with an end mark."""
        spec, asked = self.spec, self._question(question)
        lines = list(features.lines) if spec.ocr else []
        sizes = [len(self.encode(line.text)) + 1 for line in lines]
        lines = photo.tallest_lines(lines, sizes, spec.ocr_tokens)
        read = Tokens.of_words(
            ids for line in lines for ids in (*map(self.encode, line.text.split()), [self.eos])
        )
        del read.ids[spec.ocr_tokens :], read.rows[spec.ocr_tokens :]
        if spec.kind != "latr":
            return _row(asked, read)
        return _row(asked, read) | _layout(photo.word_boxes(features, lines), asked, read)

    def _published(self, features: Features, question: str) -> NamedArrays:
        spec, asked = self.spec, self._question(question)
        words = Words.from_arrays(features.arrays[WORDS])
        if spec.kind == "blip2":
            texts = [words.texts[number] for number in photo.published_order(words)]
            arrays = _row(asked, self._words(texts, spec.ocr_tokens))
            return arrays | {"mask": (arrays["ids"] != self.pad).astype(np.int64)}
        read = self._words(words.texts[:_PUBLISHED_WORDS], spec.ocr_tokens)
        if spec.kind == "prestu":
            room = spec.question_tokens + spec.ocr_tokens - len(asked.ids)
            return _row(asked, read.fill(room, self.pad))
        boxes = photo.fractions(words.boxes, words.width, words.height)
        return _row(read, asked) | _layout(boxes, read, asked)

    def _words(self, texts: Sequence[str], limit: int, after: Sequence[int] = ()) -> Tokens:
        tokens = Tokens.of_words([*self.encode(text), *after] for text in texts)
        tokens.close(limit, self.eos, END_ROW)
        # These models were run without a mask, so their answers depend on the padding.
        return tokens.fill(limit, self.pad, PAD_ROW) if self.spec.published else tokens

    def _sal(self, features: Features, question: str) -> NamedArrays:
        spec = self.spec
        asked, read, seen, tables = self._question(question), Tokens(), Tokens(), NamedArrays()
        if spec.ocr:
            words = Words.from_arrays(features.arrays[WORDS])
            texts = words.texts[: _PUBLISHED_WORDS if spec.published else spec.ocr_tokens]
            read = self._words(texts, spec.ocr_tokens, self._after_word)
            boxes = photo.fractions(words.boxes, words.width, words.height)
            vectors = np.hstack([words.det_features, words.rec_features])
            tables |= self._table(WORDS, "word", boxes[: len(texts)], vectors[: len(texts)])
        if spec.vision:
            regions = Regions.from_arrays(features.arrays[REGIONS])
            names = [name or "object" for name in regions.names[:_REGIONS]]
            seen = self._words(names, spec.region_tokens)
            boxes = photo.fractions(regions.boxes[: len(names)], regions.width, regions.height)
            tables |= self._table(REGIONS, "region", boxes, regions.features[: len(names)])
        arrays = _row(asked, read, seen) | tables
        if spec.ocr:
            arrays["word_rows"] = _rows_of(read, len(asked.ids), len(seen.ids))
            arrays["cells"] = photo.cells(tables["word_boxes"])[arrays["word_rows"]]
        if spec.vision:
            arrays["region_rows"] = _rows_of(seen, len(asked.ids) + len(read.ids), 0)
        return arrays

    def _table(self, role: str, name: str, boxes: Array, vectors: Array) -> NamedArrays:
        table = np.zeros((FIRST_ROW + len(boxes), self.spec.widths[role]), np.float32)
        if len(vectors):
            table[FIRST_ROW:] = self._checked(role, vectors)
        return {f"{name}_boxes": _box_table(boxes, _SAL_END), f"{name}_features": table}

    def _checked(self, role: str, vectors: Array) -> Array:
        if vectors.shape[1] != self.spec.widths[role]:
            raise MissingFeatures(
                f"the model takes {role} features {self.spec.widths[role]} wide, "
                f"and this photo's are {vectors.shape[1]} wide"
            )
        return vectors


def _row(*parts: Tokens) -> NamedArrays:
    ids = np.array([number for part in parts for number in part.ids], np.int64)
    return {"ids": ids, "mask": np.ones_like(ids)}


def _rows_of(tokens: Tokens, before: int, after: int) -> Array:
    return np.array([UNPLACED] * before + tokens.rows + [UNPLACED] * after, np.int64)


def _box_table(boxes: Array, end: float) -> Array:
    table = np.vstack([np.zeros((FIRST_ROW, 4), np.float32), boxes])
    table[END_ROW] = end
    return table


def _layout(boxes: Array, *parts: Tokens) -> NamedArrays:
    rows = np.array([row for part in parts for row in part.rows], np.int64)
    table = photo.layout(_box_table(boxes, 1))
    table[END_ROW] = photo.LAYOUT_STEPS
    return {"layout": table[rows], "placed": (rows != UNPLACED).astype(np.float32)}
