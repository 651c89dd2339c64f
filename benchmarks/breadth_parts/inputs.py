"""Photos, questions and stores of a given size, made afresh for each run."""

import io
import json
import random
import uuid
from collections.abc import Sequence
from itertools import count, cycle, islice
from pathlib import Path

import fontpkg
from PIL import Image, ImageDraw, ImageFont

from benchmarks.common import as_new
from benchmarks.store import make_reading
from featurestore.batch import Batch
from featurestore.records import Line, Reading, Source
from featurestore.store import FeatureStore
from serving.loadtest import signs
from signqa import images
from signqa.batching import batches
from tests.papers import feature_files

_COLUMNS, _LINE_HEIGHT = 3, 46
_numbers = count()


def new_sign(megapixels: float = 1.2) -> bytes:
    photo = Image.open(io.BytesIO(signs.draw(random.getrandbits(32))))
    scale = (megapixels * 1e6 / (photo.width * photo.height)) ** 0.5
    return _jpeg(photo.resize((round(photo.width * scale), round(photo.height * scale))))


def new_menu(lines: int) -> bytes:
    """A board of one size, with that many priced dishes."""
    photo = Image.new("RGB", (1280, 960), "ivory")
    pen, font = ImageDraw.Draw(photo), ImageFont.truetype(fontpkg.path("Be Vietnam Pro", 700), 28)
    for number in range(lines):
        dish = random.choice(["Phở bò", "Bún chả", "Cơm gà", "Mì xào", "Trà đá", "Bánh cuốn"])
        place = 40 + 420 * (number % _COLUMNS), 20 + _LINE_HEIGHT * (number // _COLUMNS)
        pen.text(place, f"{dish} {random.randrange(10, 99)}.000", "darkred", font)
    return _jpeg(photo)


def pairs(photos: Sequence[Path], questions: int) -> list[tuple[Path, str]]:
    """No two questions are the same, so that no cache can help."""
    usual = islice(zip(cycle(photos), cycle(signs.QUESTIONS)), questions)
    return [(photo, f"{text[:-1]} {next(_numbers)}?") for photo, text in usual]


def saved(folder: Path, photos: Sequence[bytes]) -> list[Path]:
    """In a new subfolder, and under new ids."""
    (own := folder / uuid.uuid4().hex).mkdir()
    paths = [own / f"{number}.jpg" for number in range(len(photos))]
    for path, photo in zip(paths, photos, strict=True):
        path.write_bytes(as_new(photo))
    return paths


def gold_file(folder: Path, pairs: Sequence[tuple[Path, str]]) -> Path:
    rows = ({"image": str(photo), "question": text, "answer": "phở"} for photo, text in pairs)
    path = folder / f"{uuid.uuid4().hex}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def feature_folder(folder: Path, photos: int) -> Path:
    """Each photo's words and regions, in the files that research code keeps."""
    own = folder / uuid.uuid4().hex
    for kind, content in (("words", feature_files.words()), ("regions", feature_files.regions())):
        for number in range(photos):
            feature_files.save(own / kind / f"{own.name}-{number}.npy", content)
    return own


def fill(store: FeatureStore, fingerprint: str, numbers: range) -> None:
    """Generated readings, each with a corpus name and a phone number of its own."""
    rng = random.Random()
    readings = [make_reading(rng) for _ in range(200)]
    for group in batches(numbers, 10_000):
        batch = Batch()
        for number in group:
            first, *rest = rng.choice(readings).lines
            own = Line(phone(number), first.box, 1.0, first.text_colour, first.background_colour)
            image_id = images.image_id(b"%d" % number)
            batch.add_reading(image_id, fingerprint, Reading(1280, 960, (own, *rest)))
            batch.add_source(image_id, Source(name(number), f"/corpus/{name(number)}", ""))
        store.commit(batch)


def name(number: int) -> str:
    return f"record-{number}.jpg"


def phone(number: int) -> str:
    return f"08{number:08}"


def _jpeg(photo: Image.Image) -> bytes:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=90)
    return file.getvalue()
