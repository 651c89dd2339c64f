"""RoIAlign and NMS in PyTorch against ONNX Runtime's own, through one exported graph."""

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from export.detection_ops import apply_deltas, nms, roi_align
from export.onnx_file import to_onnx
from signqa.backends.graph import open_session
from signqa.runtime import CPU


class Ops(torch.nn.Module):
    def forward(self, maps, boxes, scores):
        return (
            roi_align(maps, boxes, 3, 0.5, samples=0, aligned=False),
            roi_align(maps, boxes, 2, 0.25, samples=2, aligned=True),
            nms(boxes, scores, 0.3, 5),
        )


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "ops.onnx"
    traced = {"maps": (2, 2, 5, 6), "boxes": (2, 4, 4), "scores": (2, 3, 4)}
    inputs = {name: torch.zeros(shape) for name, shape in traced.items()}
    onnx.save(to_onnx(Ops(), inputs, maps=(2, 3), boxes=(1,), scores=(2,)), path)
    return open_session(path, CPU)


@settings(max_examples=40)
@given(*(st.integers(1, most) for most in (3, 12, 12, 20, 999)))
def test_pytorch_and_onnx_runtime_agree(session, photos, height, width, count, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-8, 20, (photos, count, 2))  # some lie outside the map
    feed = {
        "maps": rng.normal(size=(photos, 2, height, width)),
        "boxes": np.concatenate([corners, corners + rng.uniform(0, 25, corners.shape)], -1),
        "scores": rng.integers(-3, 9, (photos, 3, count)),  # with ties
    }
    wanted = Ops()(*(torch.tensor(array).float() for array in feed.values()))
    for got, own in zip(session.run(feed).values(), wanted, strict=True):
        np.testing.assert_allclose(got, own, atol=1e-4)


def test_deltas_move_and_scale_a_box_within_a_limit():
    boxes, deltas = torch.tensor([0.0, 0, 10, 20]), torch.tensor([1, -1, np.log(2), 50]).float()
    assert apply_deltas(boxes, deltas, (2, 2, 1, 1), np.log(3)).round().tolist() == [0, -30, 20, 30]
