"""The characters that the recogniser can write."""

import string
import unicodedata

from signqa.text import TONES

_VOWELS = "".join(
    unicodedata.normalize("NFC", vowel + tone) for vowel in "aăâeêioôơuưy" for tone in ("", *TONES)
)
_LOWER = "".join(sorted(set(string.ascii_lowercase + _VOWELS + "đ")))

BLANK = 0
# Position 0 stands for the CTC blank.
ALPHABET = "\0 " + string.digits + ".,:;-/&()%+@!?'\"*#_=$|" + _LOWER + _LOWER.upper()
INDEX = {character: index for index, character in enumerate(ALPHABET)}
