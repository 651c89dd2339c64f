"""Greedy decoding of a batch of captions."""

from collections.abc import Callable

import numpy as np

from signqa.answering.evidence import boxed
from signqa.answering.prediction import Prediction
from signqa.backends.graph import Array
from signqa.captioning.inputs import Nodes
from signqa.captioning.wording import END, join

# From each caption's last token and its position, to the next token and its log-probability.
Step = Callable[[Array, Array], tuple[Array, Array]]
Decoded = tuple[list[int], list[float]]


def greedy(step: Step, count: int, longest: int) -> list[Decoded]:
    """Each caption's tokens, with its END if it got there, and their log-probabilities."""
    decoded: list[Decoded] = [([], []) for _ in range(count)]
    tokens, going = np.full(count, END, np.int64), np.ones(count, bool)
    for position in range(longest):
        tokens, chances = step(tokens, np.full(count, position, np.int64))
        for row in np.flatnonzero(going):
            decoded[row][0].append(int(tokens[row]))
            decoded[row][1].append(float(chances[row]))
        going &= tokens != END
        if not going.any():
            break
    return decoded


def spell_out(decoded: Decoded, vocabulary: list[str], nodes: Nodes) -> Prediction:
    """Tokens past the vocabulary point at the photo's words, which are the evidence."""
    (tokens, chances), size, words = decoded, len(vocabulary), nodes.words
    texts = [vocabulary[token] if token < size else words.texts[token - size] for token in tokens]
    if tokens[0] < size:
        texts[0] = texts[0][:1].upper() + texts[0][1:]
    copied = dict.fromkeys(token - size for token in tokens if token >= size)
    evidence = tuple(boxed(words.texts[index], words.boxes[index].tolist()) for index in copied)
    return Prediction(join(texts), float(np.exp(np.mean(chances))), evidence)
