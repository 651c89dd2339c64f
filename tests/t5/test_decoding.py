"""The decoding loop says what transformers' `generate` says, however it is batched or drafted."""

import math
import pickle
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from export.t5.bundle import save_answerer
from signqa.answerers import predict
from signqa.errors import BadBundle, ModelFailure
from signqa.generating import loop
from signqa.generating.answerer import GenerativeAnswerer
from signqa.generating.drafts import MAX_DRAFTED, Drafter
from signqa.generating.evidence import evidence_for
from signqa.generating.greedy import Greedy
from signqa.generating.layout import Node
from signqa.runtime import Runtime
from tests.t5.copier import (
    COPY,
    ITS_NAME,
    NAME,
    NOTHING,
    generated,
    photo,
    searches,
    train_copier,
    varied_queries,
)

FP32, INT8 = Runtime("cpu", "fp32"), Runtime("cpu", "int8")


@pytest.fixture(scope="module")
def queries(copier):
    return varied_queries(copier, 40)  # more than the loop runs at once


@pytest.fixture(scope="module")
def wanted(copier, queries):
    return [generated(copier, query) for query in queries]


@pytest.fixture
def answerer(copier_bundle):
    return GenerativeAnswerer(copier_bundle, FP32)


@pytest.fixture
def named(copier, answerer):
    """An encoded question whose answer takes a step for each of its many tokens."""
    return answerer.encode([(photo(copier, "bún"), NAME)])[0]


def one_by_one(answerer, queries):
    return [searches(answerer, [query])[0] for query in queries]


def tokens(found):
    return [search.tokens for search in found]


@pytest.mark.parametrize("run", [searches, one_by_one])
def test_greedy_tokens_are_those_of_generate(answerer, copier_bundle, queries, wanted, run):
    drafted = run(answerer, queries)
    plain = run(GenerativeAnswerer(copier_bundle, FP32, drafts=False), queries)
    assert tokens(drafted) == tokens(plain) == wanted
    assert 0 < sum(x.accepted for x in drafted) < sum(x.drafted for x in drafted)
    assert [x.steps for x in plain] == list(map(len, wanted))
    assert [x.steps + x.accepted for x in drafted] == list(map(len, wanted))


@pytest.mark.parametrize("backend", ["onnx", "torch"])
@pytest.mark.parametrize("beams", [1, 3])
def test_the_padded_shapes_of_a_gpu_change_nothing(copier, copier_bundle, queries, backend, beams):
    answerer = GenerativeAnswerer(copier_bundle, replace(FP32, backend=backend), beams)
    answerer.encoder().session.fixed_shapes = answerer.loop().session.fixed_shapes = True
    wanted = tokens(searches(GenerativeAnswerer(copier_bundle, FP32, beams), queries[:11]))
    assert tokens(searches(answerer, queries[:11])) == wanted


def test_int8_scores_do_not_depend_on_batch_mates_or_drafts(copier_bundle, queries, wanted):
    together = searches(GenerativeAnswerer(copier_bundle, INT8), queries)
    alone = one_by_one(GenerativeAnswerer(copier_bundle, INT8, drafts=False), queries)
    assert [(x.tokens, x.score) for x in together] == [(x.tokens, x.score) for x in alone]
    assert sum(map(list.__eq__, tokens(alone), wanted)) >= 0.85 * len(wanted)


def test_beam_search_is_that_of_generate(queries, tmp_path):
    # Beams matter only to a model that is in doubt.
    save_answerer(doubter := train_copier(steps=25), tmp_path, ["fp32"])
    found = {}
    for beams in 1, 2, 4, 16:
        found[beams] = tokens(searches(GenerativeAnswerer(tmp_path, FP32, beams), queries[:12]))
        assert found[beams] == [generated(doubter, x, num_beams=beams) for x in queries[:12]]
    assert found[1] != found[4]


@pytest.mark.parametrize("beams", [1, 3])
def test_an_answer_stops_at_the_limit(copier, copier_bundle, queries, beams):
    answerer = GenerativeAnswerer(copier_bundle, FP32, beams)
    answerer.inputs.spec = answerer.inputs.spec.model_copy(update={"answer_tokens": 3})
    wanted = [generated(copier, x, max_new_tokens=3, num_beams=beams) for x in queries[:15]]
    assert tokens(searches(answerer, queries[:15])) == wanted
    assert any(own[-1] != copier.inputs.eos for own in wanted)


def test_a_copied_line_takes_few_steps_and_is_the_evidence(copier, answerer):
    query = (sign := photo(copier, "PHỞ BÒ HOÀNG GIA")), NAME
    assert searches(answerer, [query])[0].steps == 2
    answerer.loop().session.fixed_shapes = True  # a GPU drafts more boldly
    assert searches(answerer, [query])[0].steps == 1
    (prediction,) = predict(answerer, [query])
    assert prediction.answer == ITS_NAME
    assert [(x.text, x.box) for x in prediction.evidence] == [(x.text, x.box) for x in sign.lines]
    assert predict(answerer, [(photo(copier, "bún"), NAME)])[0].evidence == ()


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("25", [2]),
        ("hoà bình", [1]),  # not the longer line that also has it
        ("bình. đc 25", [1, 2]),
        ("25 nguyen hue", [2]),
        ("có", []),
        ("màu đỏ", []),
        ("?", []),
    ],
)
def test_evidence_is_where_the_answer_is_written(copier, answer, numbers):
    lines = photo(copier, "Có phở Hòa Bình", "HÒA BÌNH", "ĐC: 25 Nguyễn Huệ").lines
    assert [x.box for x in evidence_for(answer, lines)] == [lines[n].box for n in numbers]


def test_the_confidence_is_the_answers_probability(copier, answerer, queries, wanted):
    for query, own, got in zip(queries, wanted, predict(answerer, queries[:8]), strict=False):
        arrays = copier.inputs.build(*query) | {"labels": own, "label_mask": [1] * len(own)}
        loss = copier.model(**{name: torch.tensor(x)[None] for name, x in arrays.items()})
        assert got.confidence == pytest.approx(math.exp(-loss.item()), rel=1e-3)


def test_an_empty_answer_is_null(copier, answerer):
    (prediction,) = predict(answerer, [(photo(copier, "bún"), NOTHING)])
    assert (prediction.answer, prediction.evidence) == (None, ())


def test_words_stream_while_another_answer_joins_and_leaves(copier, answerer, named):
    (short,), events = answerer.encode([(photo(copier, "bún"), NOTHING)]), []

    def on_text(piece):
        if not events:
            answerer.submit(short).add_done_callback(lambda _: events.append("the other is done"))
        events.append(piece)

    assert answerer.submit(named, on_text).result(60).answer == ITS_NAME
    assert events == ["phở", "the other is done", " bò", " hoàng", " gia"]


def test_cancelling_stops_the_work(answerer, named):
    pieces, spoke, cancelled = [], threading.Event(), threading.Event()

    def on_text(piece):
        pieces.append(piece)
        spoke.set()
        cancelled.wait(60)

    running = answerer.submit(named, on_text)
    assert spoke.wait(60)
    waiting = answerer.submit(named, pieces.append)
    assert running.cancel() and waiting.cancel()
    cancelled.set()
    assert answerer.submit(named).result(60).answer == ITS_NAME
    assert pieces == ["phở"]


def test_a_failure_spares_its_batch_mates(answerer, named):
    entries = named.keys_values
    failing = [
        answerer.submit(replace(named, keys_values=np.full_like(entries, np.nan))),
        answerer.submit(replace(named, keys_values=entries[:, :, :3])),
        answerer.submit(named, lambda piece: 1 / 0),
    ]
    assert answerer.submit(named).result(60).answer == ITS_NAME
    assert [type(future.exception(60)) for future in failing] == [ModelFailure] * 3
    assert answerer.submit(named).result(60).answer == ITS_NAME  # in the rows that they left


def test_the_loop_outlives_an_error_that_is_no_answers_fault(answerer, named, monkeypatch):
    def refuse(*_, **__):
        raise BadBundle("only --backend onnx can run this")

    with monkeypatch.context() as patch:
        patch.setattr(answerer.loop().session, "run", refuse)
        refused = [answerer.submit(named) for _ in range(2)]
        assert [type(future.exception(60)) for future in refused] == [BadBundle] * 2
    assert answerer.submit(named).result(60).answer == ITS_NAME


@pytest.mark.parametrize("cache_bytes", [1, 100_000])
def test_answers_wait_for_room_in_a_small_cache(
    answerer, queries, wanted, monkeypatch, cache_bytes
):
    monkeypatch.setattr(loop, "_CPU_CACHE_BYTES", cache_bytes)
    assert tokens(searches(answerer, queries)) == wanted


def test_each_half_runs_without_the_others_graph(copier, copier_bundle, tmp_path):
    halves = {}
    for own, other in ("encoder", "decoder"), ("decoder", "encoder"):
        shutil.copytree(copier_bundle, tmp_path / own, ignore=shutil.ignore_patterns(f"{other}.*"))
        halves[own] = GenerativeAnswerer(tmp_path / own, INT8)
    halves["encoder"].load_encoder()
    halves["decoder"].load_decoder()
    with pytest.raises(BadBundle, match=r"decoder\.int8\.onnx"):
        halves["encoder"].load_decoder()
    asked = [(photo(copier, "bún cơm chè đỏ xanh"), x) for x in (NAME, f"{COPY} gì")]
    sent = pickle.dumps(halves["encoder"].encode(asked)[0])
    assert len(sent) < 7 * (2 * 2 * 32 * 2) + 800  # its own seven tokens' entries, in float16
    whole = predict(GenerativeAnswerer(copier_bundle, INT8), asked)[0]
    assert whole.answer and halves["decoder"].submit(pickle.loads(sent)).result(60) == whole


@pytest.mark.parametrize("repeated", [[7], [7, 8, 9]])
def test_an_answer_that_repeats_itself_reaches_the_limit_in_few_steps(repeated):
    wanted, search = ([3, 4] + repeated * 128)[:128], Greedy(0, 1, 128, Drafter([[3, 5]]))
    for _ in range(15):
        best = np.array([[wanted[len(node.lineage()) - 1]] for node in search.propose(0.5)])
        if search.advance(best, np.zeros(best.shape)):
            break
    assert search.tokens == wanted


@given(
    st.lists(st.lists(st.integers(0, 4), max_size=30), max_size=6),
    st.lists(st.integers(0, 5), max_size=4),
    st.integers(0, 40),
)
def test_drafts_are_a_tree_of_runs_from_the_text(lines, said, depth):
    drafter, root = Drafter(lines), Node(9, None)
    for token in said:
        drafter.follow(token)
    nodes = drafter.draft(root, 0.01, depth)
    runs = ["".join(str(x.token) for x in node.lineage()[1:]) for node in nodes]
    text = "".join(str(token) for line in lines for token in line)
    assert len(set(runs)) == len(runs) <= MAX_DRAFTED
    assert all(run in text and len(run) <= depth for run in runs)
    assert all(node.parent in [root, *nodes[:place]] for place, node in enumerate(nodes))
