"""Bundles: their checks, and their way back into PyTorch."""

import random
import shutil

import pytest
import torch

from export.bundles import load_answerer, load_reader
from export.onnx_file import check_parity
from signqa.answerers import open_answerer
from signqa.bundle import BUILT_IN, GRAPH, MANIFEST, Bundle, write_bundle
from signqa.errors import BadBundle, SignqaError
from signqa.settings import Settings
from training.answerer.examples import Sources
from training.reader.batches import draw_batches
from training.reader.real import RealCrops


def test_the_reader_loads_back_into_pytorch():
    drawn = draw_batches(4, RealCrops(), random.Random(0))
    feeds, model = [{"crops": crop} for crops, _ in drawn for crop in crops], load_reader()
    check_parity(BUILT_IN / "reader" / GRAPH, model, feeds, 0.01)
    with torch.no_grad():
        model.head.column[1].weight.mul_(0.5)
    with pytest.raises(SignqaError, match="differs"):
        check_parity(BUILT_IN / "reader" / GRAPH, model, feeds, 0.01)


def test_the_answerer_loads_back_into_pytorch():
    (model, inputs), rng = load_answerer(), random.Random(0)
    drawn = [Sources([], []).draw(inputs, 0, rng) for _ in range(16)]
    check_parity(BUILT_IN / "answerer" / GRAPH, model, [e.window.feed for e in drawn], 0.05)


def test_the_fingerprint_follows_the_files_and_not_the_folder(tmp_path):
    for name, content in (("a", b"1"), ("b", b"1"), ("c", b"2")):
        write_bundle(tmp_path / name, "reader", {GRAPH: content}, {})
    a, b, c = (Bundle("reader", tmp_path / name).fingerprint({}) for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (MANIFEST, None, "not a bundle"),
        (MANIFEST, b"{", "Invalid JSON"),
        (MANIFEST, b'{"format": 2}', "format"),
        (MANIFEST, b'{"format": 1, "role": "reader", "files": {}}', "role reader"),
        (MANIFEST, b'{"format": 1, "role": "answerer", "kind": "x", "files": {}}', "kind 'x'"),
        (GRAPH, None, "cannot read"),
        (GRAPH, b"other weights", "does not match"),
    ],
)
def test_a_bad_bundle_is_refused(tmp_path, name, content, cause):
    folder = shutil.copytree(BUILT_IN / "answerer", tmp_path / "copy")
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    with pytest.raises(BadBundle, match=cause):
        open_answerer(Settings.resolve(answerer=folder))
