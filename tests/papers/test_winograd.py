"""Winograd's convolution against PyTorch's own."""

import onnx
import torch
from torch import nn

from export.onnx_file import to_onnx
from export.parity import relative_error
from export.swintextspotter import winograd
from export.swintextspotter.check import model_calls
from export.swintextspotter.layers import conv_norm_relu
from signqa.backends.graph import open_session
from signqa.runtime import Runtime

# Maps, height and width: less than a tile, whole blocks of tiles, and ragged ones.
SHAPES = (1, 1, 2), (2, 16, 32), (3, 21, 9)


def replaced(model):
    return [name for name, own in model.named_modules() if isinstance(own, winograd.WinogradConv)]


def test_the_graph_convolves_maps_of_any_size_on_both_back_ends(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(*conv_norm_relu(128, dilation=4)).eval().requires_grad_(False)
    model[1].running_mean.normal_()
    faster, path = winograd.with_winograd(model), tmp_path / "conv.onnx"
    assert (replaced(faster), replaced(model)) == (["0"], [])
    onnx.save(to_onnx(faster, {"input": torch.zeros(2, 128, 19, 37)}, 2, 3), path)
    for backend in "onnx", "torch":
        session = open_session(path, Runtime("cpu", "fp32", backend))
        for count, *sides in SHAPES:
            maps = torch.randn(count, 128, *sides)
            [got] = session.run({"input": maps.numpy()}).values()
            assert relative_error(got, model(maps).numpy()) < 1e-5


def test_the_spotter_gives_the_same_outputs_with_it(spotter, monkeypatch):
    assert not replaced(winograd.with_winograd(spotter.model))  # too narrow to gain
    monkeypatch.setattr(winograd, "_MIN_WIDTH", 1)
    faster = winograd.with_winograd(spotter.model)
    assert len(replaced(faster)) == 26
    calls = (model_calls(model, 130, 70, 2) for model in (faster, spotter.model))
    for got, wanted in zip(*calls, strict=True):
        for name, array in wanted.outputs.items():
            assert relative_error(got.outputs[name], array) < 1e-4
