"""The installed typefaces that can print Vietnamese."""

import random
from functools import cache

import fontpkg
from PIL import ImageFont

SIZE = 44
# Most signs are set in something like Arial, Helvetica Condensed, Impact or Times.
_COMMON = {"arimo": 8, "roboto": 4, "roboto-condensed": 3, "anton": 3, "oswald": 3}
_COMMON |= {"noto-serif": 3, "source-serif-4": 3, "montserrat": 2, "open-sans": 2}
_COMMON |= {"dancing-script": 2, "lobster": 2, "great-vibes": 2, "pacifico": 2}
SCRIPTS = ("Dancing Script", "Great Vibes", "Pacifico", "Lobster")


@cache
def load_font(family: str, weight: int = 700, style: str = "normal") -> ImageFont.FreeTypeFont:
    try:
        path = fontpkg.path(family, weight, style, nearest=True)
    except fontpkg.StyleNotAvailable:
        return load_font(family, weight)
    font = ImageFont.truetype(path, SIZE, layout_engine=ImageFont.Layout.BASIC)
    if "[" in path.name:  # a variable font
        font.set_variation_by_axes(
            [
                float((weight if axis["name"] == b"Weight" else axis["default"]) or 0)
                for axis in font.get_variation_axes()
            ]
        )
    return font


@cache
def _families() -> list[str]:
    def has_marks(font: ImageFont.FreeTypeFont) -> bool:
        return font.getbbox("ẵ") != font.getbbox("Ự") != font.getbbox("\uffff")

    usable = [name for name in sorted(fontpkg.families()) if has_marks(load_font(name))]
    return [name for name in usable for _ in range(_COMMON.get(name, 1))]


def random_font(rng: random.Random) -> ImageFont.FreeTypeFont:
    weight = rng.choice((300, 400, 400, 500, 700, 700, 700, 900, 900))
    return load_font(rng.choice(_families()), weight, "italic" if rng.random() < 0.12 else "normal")
