"""Photos of generated shop signs, with captions from templates, in ViTextCaps' layout."""

import json
import random
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from featurestore.records import Line, Reading
from signqa.backends.graph import Array
from signqa.language.colours import PALETTE
from training.reader.fonts import SCRIPTS, random_font
from training.signs.layout import lay_out
from training.signs.shopfront import Shop, compose_shop, trades

CAPTIONS = "captions.json"
_LONG_SIDE = 640
_EACH = 3  # captions a photo
# With the fact that each needs, besides the name.
_TEMPLATES = [
    ("name", "Một tấm biển màu {colour} có ghi tên {name}."),
    ("name", "Cửa hàng {name} treo biển hiệu nền {colour}."),
    ("trade", "Biển hiệu màu {colour} của cửa hàng {trade} tên là {name}."),
    ("trade", "Cửa hàng {name} chuyên về {trade}."),
    ("phone", "Cửa hàng {name} có số điện thoại là {phone}."),
    ("street", "Cửa hàng {name} nằm trên đường {street}."),
]


def write_signs(folder: Path, count: int, seed: int) -> None:
    """Each caption also has the shop's `name`, which training ignores."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(count):
        rng = random.Random(f"{seed} {number}")
        shop = _named_shop(rng)
        photo = _photograph(lay_out(rng, [shop.sign]), rng)
        Image.fromarray(photo).save(folder / f"{number}.jpg", quality=rng.randint(60, 90))
        shared = {"image_id": str(number), "name": shop.facts["name"][0]}
        rows += [shared | {"caption": caption} for caption in _captions(shop, rng)]
    text = json.dumps(dict(enumerate(rows)), ensure_ascii=False, indent=1)
    (folder / CAPTIONS).write_text(text, "utf-8")


def _named_shop(rng: random.Random) -> Shop:
    while "name" not in (shop := compose_shop(rng, rng.choice(trades()), "mid")).facts:
        pass
    return shop


def _captions(shop: Shop, rng: random.Random) -> list[str]:
    facts = {fact: values[-1 if fact == "phone" else 0] for fact, values in shop.facts.items()}
    usable = [template for fact, template in _TEMPLATES if fact in facts]
    chosen = rng.sample(usable, min(_EACH, len(usable)))
    return [text.format(colour=PALETTE[shop.sign.background][0], **facts) for text in chosen]


def _photograph(reading: Reading, rng: random.Random) -> Array:
    """The lines on their board, on a blotchy wall, a little out of focus."""
    scale = _LONG_SIDE / max(reading.width, reading.height)
    size = round(reading.width * scale), round(reading.height * scale)
    blotches = np.random.default_rng(rng.getrandbits(32)).integers(70, 190, (4, 5, 3), np.uint8)
    photo = cv2.resize(blotches, size)
    quads = np.array([line.box for line in reading.lines], np.float32) * scale
    centre, (width, height), angle = cv2.minAreaRect(quads.reshape(-1, 2))
    margin = rng.uniform(20, 70)
    board = cv2.boxPoints((centre, (width + margin, height + margin), angle))
    cv2.fillConvexPoly(photo, board.astype(np.int32), reading.lines[0].background_colour)
    fonts = [_upright_font(rng) for _ in range(2)]
    picture = Image.fromarray(photo)
    for line, quad in zip(reading.lines, quads, strict=True):
        _paint(picture, line, quad, rng.choice(fonts))
    return cv2.GaussianBlur(np.asarray(picture), (0, 0), rng.uniform(0.2, 0.7))


def _upright_font(rng: random.Random) -> ImageFont.FreeTypeFont:
    """Nobody paints capitals in a script."""
    while (font := random_font(rng)).getname()[0] in SCRIPTS:
        pass
    return font


def _paint(picture: Image.Image, line: Line, quad: Array, font: ImageFont.FreeTypeFont) -> None:
    left, top, right, bottom = font.getbbox(line.text)
    ink = Image.new("L", (int(right - left), int(bottom - top)))
    ImageDraw.Draw(ink).text((-left, -top), line.text, 255, font)
    width, height = (max(1, round(float(np.linalg.norm(quad[i] - quad[0])))) for i in (1, 3))
    corners = np.array([[0, 0], [width, 0], [width, height]], np.float32)
    fitted = np.asarray(ink.resize((width, height)))
    mask = cv2.warpAffine(fitted, cv2.getAffineTransform(corners, quad[:3]), picture.size)
    picture.paste(line.text_colour, mask=Image.fromarray(mask))
