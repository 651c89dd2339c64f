"""Draws `sign.jpg`, the example photo. Needs the `train` extra, for its fonts."""

from pathlib import Path

from PIL import Image, ImageDraw

from training.reader.fonts import load_font

LINES = [  # text, size, baseline, colour
    ("PHỞ BÒ", 76, 190, "white"),
    ("HOÀNG GIA", 128, 350, "gold"),
    ("ĐC: 25 Nguyễn Huệ, Quận 1", 44, 445, "white"),
    ("ĐT: 0903 456 789", 44, 510, "white"),
]

photo = Image.new("RGB", (1000, 640), (214, 205, 188))
draw = ImageDraw.Draw(photo)
draw.rounded_rectangle((60, 70, 940, 570), 18, (190, 28, 34), "gold", 6)
for text, size, baseline, colour in LINES:
    font = load_font("be-vietnam-pro").font_variant(size=size)
    draw.text((500, baseline), text, colour, font, anchor="ms")
tilted = photo.rotate(2, Image.Resampling.BICUBIC, fillcolor=photo.getpixel((0, 0)))
tilted.save(Path(__file__).with_name("sign.jpg"), quality=85)
