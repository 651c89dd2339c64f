"""Photos that exist only as stored features, with questions that their text cannot answer."""

import json

import numpy as np
from typer.testing import CliRunner

from featurestore.batch import Batch
from featurestore.records import Line, Reading, Source
from featurestore.regions import Regions
from featurestore.store import FeatureStore
from featurestore.words import Words
from training.command import app

MODELS = {"ocr": "0a" * 32, "words": "0b" * 32, "regions": "0c" * 32, "vit": "0d" * 32}
DISHES, COLOURS = ["phở", "bún", "cơm", "chè"], ["đỏ", "xanh", "vàng", "đen"]
BOXES = np.array([[0, 20 * n, 40, 20 * n + 15] for n in range(4)])
# Every photo has the same text, in the same places.
READING = Reading(
    100,
    100,
    tuple(
        Line(dish, ((x, y), (right, y), (right, low), (x, low)), 1, (0, 0, 0), (9, 9, 9))
        for dish, (x, y, right, low) in zip(DISHES, BOXES.tolist(), strict=True)
    ),
)


def image_id(number):
    return f"{number:064x}"


def toy_photo(number):
    """Its arrays by role, and its answers by question for each kind of model."""
    rng = np.random.default_rng(number)
    lit, paint, side, wall = rng.integers([4, 4, 2, 4])
    det, rec, vehicle, patches = (rng.normal(0, 0.1, x) for x in ((4, 6), (4, 6), (1, 8), (17, 8)))
    rec[lit, 0] += 2
    vehicle[0, paint] += 2
    patches[rng.integers(17), wall] += 3
    place = np.array([[0, 60, 30, 90]]) + np.array([65, 0, 65, 0]) * side + rng.integers(5, size=4)
    arrays = {
        "words": Words(100, 100, DISHES, BOXES, np.ones(4), det, rec).to_arrays(),
        "regions": Regions(100, 100, ["xe"], place, np.ones(1), vehicle).to_arrays(),
        "vit": {"tokens": patches.astype(np.float16)},
    }
    sal = {
        "món nào sáng": DISHES[lit],
        "xe màu gì": COLOURS[paint],
        "xe bên nào": ["trái", "phải"][side],
    }
    return arrays, {"sal": sal, "blip2": {"biển màu gì": COLOURS[wall]}}


def fill_store(folder, numbers, models=MODELS):
    batch = Batch()
    for number in numbers:
        own = image_id(number)
        batch.add_reading(own, models["ocr"], READING)
        batch.add_source(own, Source(f"{number}.jpg", f"corpus/{number}.jpg", ""))
        for role, arrays in toy_photo(number)[0].items():
            batch.add_arrays(own, models[role], arrays, role)
    with FeatureStore(folder) as store:
        store.commit(batch)


def write_gold(path, numbers, kind="sal"):
    rows = [
        {"image": f"{number}.jpg", "question": question, "answer": answer}
        for number in numbers
        for question, answer in toy_photo(number)[1][kind].items()
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def train(*args):
    """`signqa train` in this process, which spares importing torch again. Gives its output."""
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
