"""The colour names that people use for signs."""

import colorsys

from featurestore.records import Rgb

# English key: the Vietnamese name, and a typical paint.
PALETTE: dict[str, tuple[str, Rgb]] = {
    "white": ("trắng", (240, 240, 240)),
    "black": ("đen", (25, 25, 25)),
    "grey": ("xám", (110, 110, 110)),
    "red": ("đỏ", (205, 30, 35)),
    "orange": ("cam", (240, 120, 25)),
    "yellow": ("vàng", (245, 215, 40)),
    "green": ("xanh lá", (25, 140, 65)),
    "blue": ("xanh dương", (25, 80, 180)),
    "purple": ("tím", (120, 45, 160)),
    "pink": ("hồng", (240, 110, 175)),
    "brown": ("nâu", (100, 60, 30)),
}
_HUES = [(14, "red"), (32, "orange"), (72, "yellow"), (172, "green"), (258, "blue")]
_HUES += [(305, "purple"), (338, "pink"), (361, "red")]


def colour_key(rgb: Rgb) -> str:
    """The `PALETTE` key for a measured colour."""
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in rgb))
    if value < 0.2 or saturation * value < 0.12 or saturation < 0.22:
        # White paint in shade measures as light grey.
        return "black" if value < 0.36 else "grey" if value < 0.48 else "white"
    key = next(name for limit, name in _HUES if hue * 360 < limit)
    return "brown" if key == "orange" and value < 0.55 else key
