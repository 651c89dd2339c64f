"""Most of the GPU path also runs on a CPU. Tests marked `gpu` run the rest."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from signqa.backends import cuda, graph


@pytest.fixture(params=["onnx", "torch"])
def backend(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, backend):
    if request.param == "cuda" and (cause := cuda.obstacle(backend)):
        pytest.skip(cause)
    return request.param


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Sessions ask for buckets, and PyTorch's replay from fixed buffers. Lists their feeds."""
    really_open, shapes = graph.open_session, []

    def open_session(*arguments, **options):
        session = really_open(*arguments, **options)
        session.fixed_shapes, run = True, session.run

        def noting(feed, *more, **named):
            shapes.append(next(iter(feed.values())).shape)
            return run(feed, *more, **named)

        session.run = noting
        return session

    monkeypatch.setattr(graph, "open_session", open_session)
    return shapes


@pytest.fixture
def write_graph(tmp_path):
    """From ONNX's text form to a file. Keywords are weights."""

    def write(text, opset=21, **weights):
        proto = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
        for name, value in weights.items():
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.onnx"
        onnx.save(proto, path)
        return path

    return write
