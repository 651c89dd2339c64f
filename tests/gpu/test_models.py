"""The built-in models, on every graph that a GPU would run."""

import shutil

import numpy as np
import pytest

from signqa import images
from signqa.answering.answerer import Answerer
from signqa.backends.warming import warm_up
from signqa.bundle import BUILT_IN, GRAPH, Bundle
from signqa.errors import BadBundle
from signqa.reading.reader import Reader
from signqa.runtime import CPU, Runtime

QUESTIONS = "Số điện thoại là gì?", "Tên quán là gì?", "Địa chỉ của quán này ở đâu vậy bạn ơi?"


@pytest.fixture(scope="module")
def photo(sign):
    return np.ascontiguousarray(images.decode(sign.read_bytes())[::2, ::2])


@pytest.fixture(scope="module")
def on_the_cpu(photo):
    [(reading, words)] = Reader(None, CPU, quality="fast").read_words([photo])
    queries = [(reading, question) for question in QUESTIONS]
    return reading, words, queries, Answerer(None, CPU).answer(queries)


@pytest.mark.parametrize(
    ("backend", "precision"),
    [("onnx", "fp16"), ("torch", "fp32"), ("torch", "bf16"), ("torch", "int8")],
)
@pytest.mark.usefixtures("as_on_a_gpu")
def test_every_precision_reads_and_answers_alike(photo, on_the_cpu, device, backend, precision):
    runtime, (reading, words, queries, answers) = Runtime(device, precision, backend), on_the_cpu
    reader, answerer = Reader(None, runtime, quality="fast"), Answerer(None, runtime)
    assert reader.fingerprint == Reader(None, CPU, quality="fast").fingerprint
    if precision != "int8":  # the reader has no such graph
        [(own, own_words)] = reader.read_words([photo])
        assert [x.text for x in own.lines] == [x.text for x in reading.lines] != []
        for name in words:
            if words[name].dtype.kind == "f":
                gap = np.abs(own_words[name] - words[name].astype(float)).mean()
                assert gap <= 0.05 * np.abs(words[name].astype(float)).mean(), name
    for _ in range(2):
        for got, wanted in zip(answerer.answer(queries), answers, strict=True):
            assert (got.answer, got.evidence) == (wanted.answer, wanted.evidence)
            assert got.confidence == pytest.approx(wanted.confidence, abs=0.05)


def test_buckets_change_no_answer(on_the_cpu, as_on_a_gpu):
    _, _, queries, answers = on_the_cpu
    for got, wanted in zip(Answerer(None, CPU).answer(queries), answers, strict=True):
        assert got.answer == wanted.answer
        assert got.confidence == pytest.approx(wanted.confidence, abs=1e-4)
    assert {length for _, length, _ in as_on_a_gpu} <= {32, 64}


def test_warming_covers_the_shapes_of_a_usual_photo(photo, as_on_a_gpu, monkeypatch):
    reader, answerer, warmed = Reader(None, CPU, quality="fast"), Answerer(None, CPU), set()

    def note(_, items, largest=None):  # to run them all would take a CPU minutes
        warmed.update(next(iter(item.values())).shape for item in items)

    monkeypatch.setattr("signqa.backends.graph.Graph.warm_up", note)
    warm_up(reader, answerer, None, object())
    canvas = np.full((900, 1200, 3), 128, np.uint8)
    canvas[: len(photo) // 2, : photo.shape[1]] = photo[: len(photo) // 2]
    answerer.answer([(reader.read([canvas])[0], question) for question in QUESTIONS])
    assert len(as_on_a_gpu) >= 3 and {shape[1:] for shape in as_on_a_gpu} <= warmed


def test_a_derived_graph_is_refused_over_changed_weights(tmp_path):
    folder = shutil.copytree(BUILT_IN / "reader", tmp_path / "copy")
    with (folder / GRAPH).open("ab") as weights:
        weights.write(b"\0")
    with pytest.raises(BadBundle, match=r"model\.onnx is damaged"):
        Bundle("reader", folder).graph(Runtime("cpu", "fp16"))
