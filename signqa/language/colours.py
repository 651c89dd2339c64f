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
# The text and background of a line that came without its photo: black on white, as never measured.
UNSEEN: tuple[Rgb, Rgb] = (1, 2, 3), (254, 253, 252)
_HUES = [(16, "red"), (32, "orange"), (70, "yellow"), (172, "green"), (258, "blue")]
_HUES += [(305, "purple"), (335, "pink"), (361, "red")]


def colour_key(rgb: Rgb) -> str:
    """The `PALETTE` key for a measured colour."""
    hue, saturation, value = colorsys.rgb_to_hsv(*(channel / 255 for channel in rgb))
    # White paint takes on the tint of the light, and in shade it measures as light grey.
    if value < 0.13 or saturation * value < 0.055 or saturation < 0.06 + 0.2 * value:
        return "black" if value < 0.36 else "grey" if value < 0.48 else "white"
    key = next(name for limit, name in _HUES if hue * 360 < limit)
    if key == "pink" and value < 0.5:
        return "red"
    return "brown" if key == "orange" and value < 0.55 else key
