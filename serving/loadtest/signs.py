"""Signs and questions for a load test that is given none."""

import io
import random

import fontpkg
from PIL import Image, ImageDraw, ImageFont

QUESTIONS = [
    "Cửa hàng này tên là gì?",
    "Số điện thoại là gì?",
    "Địa chỉ ở đâu?",
    "Ở đây bán gì?",
    "Mở cửa lúc mấy giờ?",
    "Nền biển hiệu màu gì?",
]
_TRADES = {
    "QUÁN CƠM": "Cơm tấm - Cơm gà - Canh chua",
    "NHÀ THUỐC": "Thuốc tây - Dụng cụ y tế",
    "TIỆM BÁNH": "Bánh mì - Bánh kem - Bánh ngọt",
    "SỬA XE MÁY": "Thay nhớt - Vá vỏ - Rửa xe",
    "CÀ PHÊ": "Sinh tố - Nước ép - Trà sữa",
}
_NAMES = ("MINH ANH", "THÀNH ĐẠT", "HỒNG PHÚC", "KIM NGÂN", "BẢO LONG", "THU HƯƠNG")
_STREETS = ("Lê Lợi", "Trần Hưng Đạo", "Hai Bà Trưng", "Nguyễn Trãi", "Điện Biên Phủ")
_PAINTS = (("firebrick", "white"), ("navy", "gold"), ("gold", "darkred"), ("darkgreen", "white"))
_SIZE = 1280, 960


def draw(seed: int) -> bytes:
    """A shop's sign as a JPEG, with three to six lines."""
    rng = random.Random(seed)
    trade, goods = rng.choice(list(_TRADES.items()))
    details = [
        goods,
        f"ĐC: {rng.randint(1, 400)} {rng.choice(_STREETS)}, Quận {rng.randint(1, 12)}",
        f"ĐT: 09{rng.randrange(100):02} {rng.randrange(1000):03} {rng.randrange(1000):03}",
        f"Mở cửa: {rng.randint(5, 9)}h - {rng.randint(17, 23)}h",
    ]
    lines = [(trade, 84), (rng.choice(_NAMES), 140)]
    lines += [(text, 52) for text in rng.sample(details, rng.randint(1, 4))]
    board, ink = rng.choice(_PAINTS)
    photo = Image.new("RGB", _SIZE, "tan")
    pen, top = ImageDraw.Draw(photo), 120.0
    pen.rectangle((70, 90, 1210, 870), board)
    for text, size in lines:
        font = ImageFont.truetype(fontpkg.path("Be Vietnam Pro", 700), size)
        pen.text((_SIZE[0] / 2, top), text, ink, font, anchor="ma")
        top += 1.6 * size
    file = io.BytesIO()
    photo.rotate(rng.uniform(-4, 4), Image.Resampling.BILINEAR, fillcolor="tan").save(file, "JPEG")
    return file.getvalue()
