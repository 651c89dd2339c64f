"""Exports give PyTorch's answers, and one that does not is never written."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from typer.testing import CliRunner

from benchmarks.decoding_parts.questions import signs
from export import command as export
from export.t5 import bundle, decoder, layers
from export.t5.bundle import save_answerer
from export.t5.checkpoint import load_checkpoint
from export.t5.linears import Int8
from export.t5.samples import TRACED, samples
from signqa import Pipeline
from signqa.answerers import predict
from signqa.errors import SignqaError
from signqa.generating.answerer import GenerativeAnswerer
from signqa.generating.inputs import stack
from signqa.runtime import Runtime
from tests.t5.copier import generated, photo, searches, varied_queries
from tests.t5.public_files import PublicFile
from tests.t5.tiny_models import save_tiny_t5, tiny_trained

FP32 = Runtime("cpu", "fp32")


def run(*args):
    result = CliRunner().invoke(export.app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("prestu", {"tied": True}),
        ("sal", {}),
        ("blip2", {"published": True, "question_tokens": 12}),  # its mask has holes
    ],
)
def test_each_kind_keeps_its_answers(kind, settings, tmp_path):
    save_answerer(trained := tiny_trained(kind, **settings), tmp_path)
    queries = varied_queries(trained, 6)
    wanted = [generated(trained, query) for query in queries]
    for backend, fixed_shapes in ("onnx", False), ("torch", True):
        answerer = GenerativeAnswerer(tmp_path, replace(FP32, backend=backend))
        answerer.encoder().session.fixed_shapes = fixed_shapes
        answerer.warm_up()
        assert [search.tokens for search in searches(answerer, queries)] == wanted
    assert answerer.needs == trained.needs


def test_a_public_file_is_exported_with_its_own_vit(sign, tmp_path):
    file, output = PublicFile(tmp_path, "latr"), tmp_path / "new" / "bundle"
    result = run("latr", file.path, "-o", output, "--t5", file.bases.t5, "--precision", "fp32")
    assert f"--vision {output / 'vision'}" in result.stderr
    assert sorted(path.name for path in output.glob("*.onnx")) == ["decoder.onnx", "encoder.onnx"]
    trained = load_checkpoint(str(file.path), "latr", file.bases)
    with Pipeline(tmp_path / "store", answerer=output, vision=output / "vision") as pipeline:
        (found,) = pipeline.features_stream([sign], pipeline.answerer.needs)
        wanted = trained.inputs.decode(generated(trained, (found.features, "Tên gì?")))
        assert wanted and pipeline.ask(sign, "Tên gì?").answer == wanted
        assert pipeline.answerer.needs["vit"] == pipeline.supply.models["vit"].fingerprint


def test_a_plain_t5_takes_a_prompt(tmp_path):
    save_tiny_t5(tmp_path / "t5", layers=1)
    run("t5", tmp_path / "t5", "-o", tmp_path / "out", "--prompt", "{text} hỏi {question}")
    inputs = GenerativeAnswerer(tmp_path / "out").inputs
    ids = inputs.build(photo(tiny_trained("text"), "phở"), "gì")["ids"]
    assert inputs.decode(ids.tolist()) == "phở hỏi gì"
    with pytest.raises(SignqaError, match="the prompt must have"):
        run("t5", tmp_path / "t5", "-o", tmp_path / "other", "--prompt", "{text}")


def test_a_wrong_graph_fails_loudly_and_leaves_nothing(copier, tmp_path, monkeypatch):
    front = bundle.trace_front(copier.model, stack([x.arrays for x in samples(copier, TRACED)]))
    monkeypatch.setattr(bundle, "trace_front", lambda *_: front)  # once is enough
    rows = Int8.rows
    for module, name, value, cause in [
        (decoder, "MASKED", 0.0, "fp32 decoder differs"),  # shows only with drafts or padding
        (layers.Layers, "feed_forward", lambda self, x, layer: x, "fp32 encoder differs"),
        (Int8, "rows", lambda self, table, ids: rows(self, -table, ids), "int8 encoder differs"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(SignqaError, match=cause):
            patch.setattr(module, name, value)
            save_answerer(copier, tmp_path)
        assert not list(tmp_path.iterdir())


def test_fp16_survives_values_far_past_its_range(copier, tmp_path):
    loud = replace(copier, model=copy.deepcopy(copier.model))
    # The same function, with the residual stream, hidden units, keys and values blown up.
    factors = {"shared": 1e6, "wi_1": 1e6, "k": 1e6, "q": 1e-6, "v": 1e6}
    with torch.no_grad():
        for name, weights in loud.model.named_parameters():
            weights *= factors.get(name.split(".")[-2], 1)
    save_answerer(loud, tmp_path, ["fp16"])
    queries = varied_queries(copier, 10)
    # ONNX Runtime's CPU would quietly compute in fp32. PyTorch really rounds.
    half = predict(GenerativeAnswerer(tmp_path, Runtime("cpu", "fp16", "torch")), queries)
    full = predict(GenerativeAnswerer(tmp_path, FP32), queries)
    assert [x.answer for x in half] == [x.answer for x in full]
    gaps = [abs(a.confidence - b.confidence) for a, b in zip(half, full, strict=True)]
    assert 0 < np.max(gaps) < 0.02


def test_flan_t5_keeps_its_answers(tmp_path):
    weights = try_to_load_from_cache("google/flan-t5-small", "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip("google/flan-t5-small is not downloaded")
    trained = load_checkpoint(weights.removesuffix("model.safetensors"))
    save_answerer(trained, tmp_path, ["int8"])
    queries = [(photo(trained, *sign.lines), sign.question) for sign in signs(8, seed=2)]
    wanted = [generated(trained, query) for query in queries]
    assert [x.tokens for x in searches(GenerativeAnswerer(tmp_path, FP32), queries)] == wanted
    int8 = GenerativeAnswerer(tmp_path, Runtime("cpu", "int8"))
    together = [(x.tokens, x.score) for x in searches(int8, queries)]
    assert together == [(x.tokens, x.score) for query in queries for x in searches(int8, [query])]
    assert sum(got == own for (got, _), own in zip(together, wanted, strict=True)) >= 7
