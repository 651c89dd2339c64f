"""The model-written lists in `words/`."""

import re
from functools import cache
from pathlib import Path


@cache
def word_lists() -> dict[str, list[str]]:
    """Each `[heading]` with the entries below it, which `|` or a line break separates."""
    lists = {}
    for path in sorted(Path(__file__).with_name("words").glob("*.txt")):
        _, *parts = re.split(r"(?m)^\[(\w+)\]$", path.read_text(encoding="utf-8"))
        for heading, body in zip(parts[::2], parts[1::2], strict=True):
            lists[heading] = [entry.strip() for entry in re.split(r"[|\n]", body) if entry.strip()]
    return lists
