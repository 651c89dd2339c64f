"""The example sign's features, in the layouts of researchers' files."""

import base64
import json

import numpy as np

SIZE = 800, 400
PHONE = "0903 456 789"
LINES = ["PHỞ BÒ", "25 Nguyễn Huế", f"ĐT: {PHONE}"]
# In no order, with a tone as the original decoder places it.
WORDS = {
    "456": (390, 300, 470, 350),
    "BÒ": (420, 40, 580, 150),
    "Húê": (450, 200, 540, 250),
    "ĐT:": (180, 300, 255, 350),
    "25": (200, 200, 255, 250),
    "PHỞ": (160, 40, 390, 150),
    "789": (485, 300, 565, 350),
    "Nguyễn": (270, 200, 435, 250),
    "0903": (270, 300, 375, 350),
}
WORD_BOXES = np.array(list(WORDS.values()), np.float32)
REGION_BOXES = np.array([[0, 0, 790, 396], [160, 40, 580, 150]], np.float32)


def numbers(rows, width, seed):
    return np.random.default_rng(seed).normal(size=(rows, width)).astype(np.float32)


def words(columns=256, **more):
    """Boxes are fractions, and there is no size."""
    return {
        "det_features": numbers(len(WORDS), columns, 1),
        "rec_features": numbers(len(WORDS), columns, 2),
        "texts": list(WORDS),
        "scores": [0.9] * len(WORDS),
        "boxes": WORD_BOXES / (SIZE * 2),
    } | more


def keyed_words():
    """The fork's layout."""
    usual = words()
    return {
        "image_id": 42,
        "det_features": usual["det_features"],
        "rec_features": usual["rec_features"],
        "bboxes": {row: dict(enumerate(box)) for row, box in enumerate(WORD_BOXES.tolist())},
        "rec": dict(reversed(list(enumerate(WORDS)))),
        "score": dict(enumerate(usual["scores"])),
        "width": SIZE[0],
        "height": SIZE[1],
    }


def regions(columns=2048, **more):
    return {
        "region_features": numbers(2, columns, 3),
        "region_boxes": REGION_BOXES,
        "object_list": ["biển hiệu", "chữ"],
        "attr_list": [["đỏ", "lớn"], []],
        "width": SIZE[0],
        "height": SIZE[1],
        "grid_features": numbers(49, 8, 4),
        "grid_boxes": numbers(49, 4, 5)[None],
    } | more


def tsv_row(name):
    usual = regions()
    objects = [
        {
            "rect": usual["region_boxes"][row].tolist(),
            "bbox_id": row,
            "class": usual["object_list"][row],
            "conf": 0.75,
            "feature": base64.b64encode(usual["region_features"][row]).decode(),
            "attributes": [*usual["attr_list"][row], "unsure", "__no_attribute__"],
            "attr_scores": [0.5] * len(usual["attr_list"][row]) + [0.0, 0.0],
        }
        for row in range(2)
    ]
    return f"{name}\t{json.dumps({'objects': objects, 'relations': None})}\n"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, content)
    return path
