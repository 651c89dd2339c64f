"""A question about a synthetic photo, with its label."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """`spans` are the accepted answers, best first, or the evidence for any other kind.

    `kind` is span, null, yes, no, text_colour, background_colour, or a count from 1 to 9.
    """

    text: str
    kind: str
    spans: tuple[str, ...]
