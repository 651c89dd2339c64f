"""Random values for the `{slots}` of sign and question templates."""

import random
import re

from signqa.text import strip_marks
from training.signs.wordlists import word_lists

SLOT = re.compile(r"\{([A-Za-z]+)(\d*)\}")
_DRAW = re.compile(r"<(\d+)-(\d+)>|<(\w+)>|#")


def draw(rng: random.Random, heading: str) -> str:
    """An entry of a word list, with `<list>`, `<1-9>` and `#` (a digit) drawn afresh.

    `^` stands for a space at the edge of an entry, and `~` for nothing.
    """

    def expand(match: re.Match[str]) -> str:
        low, high, inner = match.groups()
        return draw(rng, inner) if inner else str(rng.randint(int(low or 0), int(high or 9)))

    entry = rng.choice(word_lists()[heading])
    return _DRAW.sub(expand, entry).replace("^", " ").replace("~", "")


class Slots:
    """One scene's values: a slot keeps its value, and `{name2}` differs from `{name}`."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._values: dict[str, dict[str, str]] = {}

    def fill(self, template: str, suffix: str = "") -> str:
        """Fill every slot. Those without a digit take `suffix`: `{address2}` holds `{street2}`."""

        def value(match: re.Match[str]) -> str:
            text = self._value(match[1].lower(), match[2] or suffix)
            return text.upper() if match[1].isupper() else text

        return SLOT.sub(value, template)

    def _value(self, slot: str, suffix: str) -> str:
        values = self._values.setdefault(slot, {})
        if suffix not in values:
            for _ in range(20):  # bounded, because a short list can run out
                text = self.fill(draw(self._rng, slot), suffix)
                if slot in ("web", "email"):
                    text = strip_marks(re.sub(r"[ &']", "", text)).lower()
                if text not in values.values():
                    break
            values[suffix] = text
        return values[suffix]
