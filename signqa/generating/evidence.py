"""Finds the lines that a written answer was copied from."""

from collections.abc import Sequence

from featurestore.records import Line
from signqa.answering.decoding import YES_NO
from signqa.answering.evidence import quoted_lines
from signqa.answering.prediction import Evidence
from signqa.text import words


def evidence_for(answer: str, lines: Sequence[Line]) -> tuple[Evidence, ...]:
    """The shortest stretch of lines that has the answer's words in a row, or else near matches."""
    said = _words(answer)
    if not said or " ".join(said) in YES_NO.values():
        return ()
    read = [(word, number) for number, line in enumerate(lines) for word in _words(line.text)]
    texts = [word for word, _ in read]
    stretches = [
        lines[read[start][1] : read[start + len(said) - 1][1] + 1]
        for start in range(len(read))
        if texts[start : start + len(said)] == said
    ]
    if not stretches:
        return quoted_lines(answer, lines)
    shortest = min(stretches, key=lambda own: sum(len(line.text) for line in own))
    return tuple(Evidence(line.text, line.box) for line in shortest)


def _words(text: str) -> list[str]:
    return [word for word in words(text) if word.isalnum()]
