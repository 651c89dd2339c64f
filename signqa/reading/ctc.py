"""Turns the recogniser's per-column scores into characters."""

from dataclasses import dataclass

import numpy as np

from signqa.backends.graph import Array
from signqa.reading.alphabet import ALPHABET, BLANK, INDEX
from signqa.text import strip_marks

# Row: a character. Column: its base letter, without case or marks.
_BASES = np.array([INDEX[strip_marks(c).lower()] if c.isalpha() else INDEX[c] for c in ALPHABET])
_BY_BASE = np.argsort(_BASES, kind="stable")
_BASE_IDS, _BASE_STARTS = np.unique(_BASES[_BY_BASE], return_index=True)


@dataclass(frozen=True)
class Decoded:
    """The text, and for each character its column and the probabilities and features there."""

    text: str
    columns: Array
    probabilities: Array
    features: Array

    @property
    def confidence(self) -> float:
        chosen = self.probabilities[range(len(self.text)), [INDEX[c] for c in self.text]]
        return min(float(chosen.mean()), 1.0) if self.text else 0.0

    def part(self, start: int, end: int) -> "Decoded":
        own = slice(start, end)
        return Decoded(
            self.text[own], self.columns[own], self.probabilities[own], self.features[own]
        )


def best_path(log_probs: Array, features: Array | None = None) -> Decoded:
    """Finds base letters first, so that doubt between ò and Ò neither drops nor doubles one."""
    probabilities = np.exp(log_probs)
    bases = np.add.reduceat(probabilities[:, _BY_BASE], _BASE_STARTS, axis=1)
    best, peak = _BASE_IDS[bases.argmax(1)], bases.max(1)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    runs = zip(starts, [*starts[1:], len(best)], strict=True)
    columns = np.array([a + peak[a:b].argmax() for a, b in runs if best[a] != BLANK], int)
    chosen = (probabilities[columns] * (best[columns, None] == _BASES)).argmax(1)
    kept = np.empty((len(columns), 0)) if features is None else features[columns]
    return Decoded("".join(ALPHABET[i] for i in chosen), columns, probabilities[columns], kept)
