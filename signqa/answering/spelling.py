"""Spells a question out in full, so that how it was typed does not change its answer."""

import re
from collections.abc import Callable
from itertools import pairwise

from signqa.answering.context import Context
from signqa.language.syllables import BREAK, SyllableModel
from signqa.text import canonical, strip_marks, words

_SHORTHAND = {
    r"(?:số |so )?s[đd]t|(?:số|so) [đd]t": "số điện thoại",
    r"[đd]t(?![ .]*\d)": "điện thoại",  # ĐT 743 is a road
    r"(?:số|so) [đd][đd]": "số di động",
    r"ko|k0|kh|hok|hem(?=$)|k(?=$)": "không",
    # Before a verb or a final particle, `đc` is `được`.
    r"(?<!ghi )[đd]c(?= kh[oô]ng| (?:ghi|in|viết|viet|sơn|son|phép|phep)\b)": "được",
    r"(?<=\bc[oó] )[đd]c": "được",
    r"[đd]/?c": "địa chỉ",
    r"bn|bnhi[eê]u": "bao nhiêu",
    r"cty": "công ty",
    r"j": "gì",
    r"ntn": "như thế nào",
}
_SHORT_FORMS = [(re.compile(rf"\b(?:{short})\b"), full) for short, full in _SHORTHAND.items()]
_MAX_SPELLINGS = 8
_ON_THE_SIGN = 1.2  # the log-odds in favour of a spelling that the photo shows


def spell_out(question: str, context: Context, model: Callable[[], SyllableModel]) -> list[str]:
    """The question's words. If it has no diacritics, they get the likeliest."""
    # People type the question mark or leave it out, and mean the same.
    text = canonical(question).rstrip(" ?.!")
    is_bare = strip_marks(text) == text
    for short, full in _SHORT_FORMS:
        text = short.sub(full, text)
    typed = words(text)
    return _restore_marks(typed, context, model()) if is_bare else typed


def _restore_marks(typed: list[str], context: Context, model: SyllableModel) -> list[str]:
    shown = [word.text for word in context.words]

    def candidates(word: str) -> dict[str, float]:
        if not word.isalpha():
            return {BREAK: 0.0}
        seen = [other.text for other in context.words if other.bare == word]
        known = [word, *model.spellings(word)[:_MAX_SPELLINGS]]
        return dict.fromkeys(known, 0.0) | dict.fromkeys(seen, _ON_THE_SIGN)

    chosen = model.likeliest(map(candidates, [*typed, "?"]), set(pairwise(shown)))
    return [marked or word for marked, word in zip(chosen, typed, strict=False)]
