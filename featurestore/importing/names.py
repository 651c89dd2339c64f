"""Feature files, question files and corpora spell one photo's name in different ways."""

import re
import unicodedata
from collections.abc import Callable

# Of photos' files.
SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".webp"}
    | {".tif", ".tiff"}
)
_NUMBER = re.compile(r"(\A|/)0*([0-9]+)\Z")
_PADDED = 12  # digits, as COCO and its imitators write them


def plain_name(name: str) -> str:
    """`42` for `000000000042.jpg`."""
    return _NUMBER.sub(r"\1\2", _stem(name))


def import_location(name: str) -> str:
    """An imported photo's location, which every spelling of its name leads to."""
    return f"import:{plain_name(name)}"


def any_named(named: Callable[[str], list[str]], name: str) -> list[str]:
    """What a store's `named` finds or, failing that, the photo imported under that name."""
    return named(name) or named(import_location(name))


def spellings(name: str) -> list[str]:
    """The names under which a corpus may have that photo."""
    padded = _NUMBER.sub(lambda found: found[1] + found[2].zfill(_PADDED), _stem(name))
    suffixes = ["", *SUFFIXES, *map(str.upper, SUFFIXES)]
    return [
        stem + suffix for stem in {_stem(name), plain_name(name), padded} for suffix in suffixes
    ]


def _stem(name: str) -> str:
    stem, dot, suffix = unicodedata.normalize("NFC", name).rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else stem + dot + suffix
