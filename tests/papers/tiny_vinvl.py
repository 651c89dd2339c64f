"""A small VinVL in the authors' files, and its bundle."""

import json
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.vision_parts.seeded_vinvl import seeded_checkpoint
from export.command import app
from export.vinvl.model import Sizes

SIZES = Sizes(
    stem=4,
    depths=(1, 1, 2, 2),
    inner=(4, 4, 8, 12),
    widths=(6, 8, 12, 16),
    groups=2,
    labels=7,
    attributes=21,
    label_width=3,
    attribute_width=9,
)
LABELS = ["biển hiệu", "door", "motorcycle", "person", "tree", "window"]
ATTRIBUTES = [f"colour {number}" for number in range(1, SIZES.attributes)]


def export(*args):
    CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


@pytest.fixture(scope="session")
def vinvl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vinvl")
    files = SimpleNamespace(
        checkpoint=folder / "model.pth", labels=folder / "labels.json", bundle=folder / "bundle"
    )
    torch.save(seeded_checkpoint(SIZES), files.checkpoint)
    tables = {
        key: {name: number for number, name in reversed(list(enumerate(names, 1)))}
        for key, names in (("label_to_idx", LABELS), ("attribute_to_idx", ATTRIBUTES))
    }
    files.labels.write_text(json.dumps(tables, ensure_ascii=False), "utf-8-sig")
    export("vinvl", files.checkpoint, "--labels", files.labels, "-o", files.bundle)
    return files
