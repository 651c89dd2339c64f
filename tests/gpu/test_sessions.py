"""Device arrays, batches, buckets and running out of memory, on both back ends."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from signqa.backends import graph
from signqa.backends.base import OutOfMemory
from signqa.backends.graph import Graph
from signqa.backends.merging import Merger
from signqa.batching import run_isolated
from signqa.errors import BadBundle, ModelFailure, SignqaError
from signqa.runtime import Runtime

DOUBLE = "(float[n, m] x) => (float[n, m] y) { y = Add(x, x) }"


@pytest.fixture
def runtime(device, backend):
    return Runtime(device, "fp32", backend)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_outputs_stay_on_the_device_and_are_fed_back(write_graph, runtime):
    session = graph.open_session(write_graph(DOUBLE), runtime, threads=2)
    kept = [np.array([[1, 2], [3, 4]])]
    for _ in range(5):
        kept.append(session.run({"x": kept[-1]}, keep={"y"})["y"])
    # A later call, or a replay, must not write over an earlier result.
    assert [session.run({"x": x})["y"][1, 1] for x in kept[1:]] == [16, 32, 64, 128, 256]


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_buffer_is_written_in_place(write_graph, runtime):
    session = graph.open_session(write_graph(DOUBLE), runtime)
    buffer, other = session.zeros("x", (4, 2)), session.zeros("x", (4, 2))
    session.put(buffer, np.array([1, -1]), np.array([[1.0, 2], [3, 4]]))
    for _ in range(3):
        assert session.run({"x": buffer}, into={"y": buffer}) == {}
    assert session.run({"x": buffer})["y"].tolist() == [[0, 0], [16, 32], [0, 0], [48, 64]]
    session.put(other, np.array([3, 0]), session.run({"x": buffer}, keep={"y"})["y"])
    for _ in range(3):  # buffers of one shape are not taken for each other
        assert [session.run({"x": x})["y"].sum() for x in (buffer, other)] == [160, 96]


@pytest.mark.usefixtures("as_on_a_gpu")
def test_replays_keep_a_bounded_share_of_the_memory(write_graph):
    session = graph.open_session(write_graph(DOUBLE), Runtime("cpu", "fp32", "torch", 0.125))
    for width in [*range(1, 9)] * 2:
        assert session.run({"x": np.ones((2**17, width))})["y"][-1, -1] == 2
    assert len(session._replays) == 4  # with 1, 2, 3 and 4 MiB, which pass a sixteenth of the limit


def test_a_gpu_gets_batches_in_buckets_that_were_warmed(write_graph, runtime, as_on_a_gpu):
    doubler = Graph(write_graph(DOUBLE), runtime)
    items = [{"x": np.full(2 + n % 2, n, np.float32)} for n in range(11)]
    doubler.warm_up(items[:2], largest=8)
    warmed = set(as_on_a_gpu)
    assert warmed == {(size, length) for size in (1, 2, 4, 8) for length in (2, 3)}
    for count in range(12):
        results = doubler.run(items[:count])
        assert [y.tolist() for [y] in results] == [(2 * x["x"]).tolist() for x in items[:count]]
    assert set(as_on_a_gpu) == warmed


def test_waiting_threads_share_a_batch_and_fail_alone():
    seen, worker, free = [], ThreadPoolExecutor(1), threading.Event()

    def invert(items):
        seen.append(sorted(items))
        return [1 / item for item in items]

    merged, arrived = Merger(invert, worker), threading.Semaphore(0)
    worker.submit(free.wait, 60)
    submit = worker.submit
    worker.submit = lambda work: (submit(work), arrived.release())
    with ThreadPoolExecutor(3) as callers:
        good, bad, other = (callers.submit(merged, items) for items in ([1, 2], [0], [4]))
        assert all(arrived.acquire(timeout=60) for _ in range(3))
        free.set()
    assert seen[0] == [0, 1, 2, 4]
    assert (good.result(), other.result()) == ([1, 0.5], [0.25])
    assert isinstance(bad.exception(), ZeroDivisionError)


def test_a_failed_allocation_is_told_from_other_faults(write_graph, runtime):
    text = "(float[1] x, int64[1] n) => (float[m] y) { wide = Expand(x, n)  y = Neg(wide) }"
    session = graph.open_session(write_graph(text), runtime)
    with pytest.raises(OutOfMemory):
        session.run({"x": np.ones(1), "n": np.array([2**50])})
    with pytest.raises(Exception, match=r"(?i)negative|>= 0") as caught:
        session.run({"x": np.ones(1), "n": np.array([-3])})
    assert not isinstance(caught.value, MemoryError)
    assert session.run({"x": np.ones(1), "n": np.array([2])})["y"].tolist() == [-1, -1]


# A limit holds for a whole process. On a CPU, ONNX Runtime's arena takes one as it does on a GPU.
LIMITED = """
import sys, numpy as np, pathlib
from signqa.backends import graph
from signqa.runtime import Runtime
path, device, backend = sys.argv[1:]
config = {"session.use_env_allocators": "1"}
if device == "cpu":
    from signqa.backends.ort import onnxruntime as ort
    kinds = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    limit = ort.OrtArenaCfg({"max_mem": 2**27})
    ort.create_and_register_allocator(ort.OrtMemoryInfo("Cpu", *kinds), limit)
runtime = Runtime(device, "fp32", backend, 0.125)
session, sizes = graph.open_session(pathlib.Path(path), runtime, config=config), []
run, session.fixed_shapes = session.run, True
session.run = lambda feed: sizes.append(len(feed["x"])) or run(feed)
graph.open_session = lambda *_, **__: session
results = graph.Graph(pathlib.Path(path), runtime).run([{"x": np.float32([n])} for n in range(64)])
assert [y.item() for [y] in results] == list(range(64))
assert sizes[0] == 64 and max(sizes[-2:]) < 32, sizes
"""


def test_a_batch_past_the_memory_limit_is_split(write_graph, device, backend):
    if (device, backend) == ("cpu", "torch"):
        pytest.skip("PyTorch can limit only a GPU's memory")
    text = "(float[n, 1] x) => (float[n, 1] y) { wide = Tile(x, times) y = ReduceMax(wide, last) }"
    path = write_graph(text, times=[1, 2**20], last=[1])
    subprocess.run([sys.executable, "-c", LIMITED, path, device, backend], check=True, timeout=300)


def test_an_item_too_large_for_memory_fails_alone():
    sizes = []

    def model(items):
        sizes.append(len(items))
        if sum(items) > 4:
            raise OutOfMemory("full")
        return items

    assert run_isolated(model, [1] * 8) == [1] * 8
    assert sizes == [8, 4, 4]
    first, second, third = run_isolated(model, [1, 5, 2])
    assert (first, third) == (1, 2) and isinstance(second, ModelFailure)


def test_a_file_that_is_no_graph_is_named(tmp_path, runtime):
    (path := tmp_path / "bad.onnx").write_bytes(b"not a graph")
    with pytest.raises(BadBundle if runtime.device == "cpu" else SignqaError, match=r"bad\.onnx"):
        Graph(path, runtime)
