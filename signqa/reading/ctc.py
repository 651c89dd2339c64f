"""Turns the recogniser's per-column scores into characters."""

from dataclasses import dataclass

import numpy as np

from signqa.graph import Array
from signqa.reading.alphabet import ALPHABET, BLANK


@dataclass(frozen=True)
class Decoded:
    """The text, and for each character its column and the log-probabilities there."""

    text: str
    columns: Array
    scores: Array


def best_path(log_probs: Array) -> Decoded:
    best = log_probs.argmax(1)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    peak = log_probs.max(1)
    columns = np.array(
        [
            start + peak[start:end].argmax()
            for start, end in zip(starts, [*starts[1:], len(best)], strict=True)
            if best[start] != BLANK
        ],
        int,
    )
    return Decoded("".join(ALPHABET[i] for i in best[columns]), columns, log_probs[columns])
