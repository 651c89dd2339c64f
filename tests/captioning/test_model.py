"""The model's parts against their formulas, and against transformers' BERT."""

import math

import numpy as np
import pytest
import torch
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertLayer

from export.captioning.graph import Edges, NodeSet
from export.captioning.model import CaptionModel, GatedFusion, tensors_of
from signqa.captioning.inputs import NodeBuilder
from signqa.captioning.language import sound_codes
from signqa.captioning.samples import sample_photo
from signqa.captioning.spec import Spec

SPEC = Spec(
    width=16,
    heads=2,
    graph_layers=1,
    decoder_layers=2,
    dropout=0,
    longest=8,
    vocabulary=["", "", "a", "b"],
    word_width=6,
    region_width=5,
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def batch(*counts, spec=SPEC):
    photos = [sample_photo(spec, np.random.default_rng(sum(own)), *own) for own in counts]
    return tensors_of([NodeBuilder(spec).build(photo) for photo in photos])


def graph_output(arrays, **changes):
    """The words' and the regions' states, as they leave the graph."""
    torch.manual_seed(0)
    model, seen = CaptionModel(SPEC.model_copy(update=changes)), []
    model.graph[-1].register_forward_hook(lambda _, __, nodes: seen.append(nodes))
    model.encode(arrays)
    return {kind: nodes.states for kind, nodes in seen[0].items()}


def test_a_message_follows_the_formula():
    edges = Edges(SPEC, phonology=True)
    states, scores = torch.randn(3, 16), torch.tensor([0.9, 0.2, 0.6])
    boxes = [(0.1, 0.1, 0.3, 0.2), (0.4, 0.1, 0.5, 0.4), (0.2, 0.6, 0.8, 0.7)]
    sounds = torch.tensor(sound_codes(["Hoàng", "hoang", "shop"]))
    # Bare letters, onset, medial, nucleus, coda, tone, rime, all but the tone, both syllables.
    shared = [[1] * 9, [1, 1, 1, 1, 1, 0, 1, 1, 1], [0] * 9]
    fields = states, torch.tensor(boxes), torch.ones(3, dtype=bool), scores, sounds
    nodes = NodeSet(*(field[None] for field in fields))
    logits = []
    for key, (left, top, right, bottom), traits in zip(states, boxes, shared, strict=True):
        offset = [((left + right) / 2 - 0.2) / 0.2, ((top + bottom) / 2 - 0.15) / 0.1]
        growth = [math.log((right - left) / 0.2), math.log((bottom - top) / 0.1)]
        products = (edges.query(states[0]) * edges.key(key)).view(2, 8).sum(1) / math.sqrt(8)
        spatial = edges.spatial(torch.tensor(offset + growth))
        logits.append(products + spatial + edges.phonological(torch.tensor(traits).float()))
    weights = torch.stack(logits).softmax(0) * edges.gate(scores[:, None]).sigmoid()
    wanted = (weights[..., None] * edges.value(states).view(3, 2, 8)).sum(0).flatten()
    torch.testing.assert_close(edges(nodes, nodes)[0, 0], wanted)


@pytest.mark.parametrize("edges", [["vt", "tv", "tt"], ["vt"], ["tv"], ["tt"], []])
def test_news_travels_only_along_the_chosen_edges(edges):
    arrays = batch((3, 3))
    before = graph_output(arrays, edges=edges)
    for edge, sender in ("vt", "region"), ("tv", "word"), ("tt", "word"):
        features = arrays[f"{sender}_features"].clone()
        features[0, 0] += torch.randn(features.shape[-1])
        after = graph_output(arrays | {f"{sender}_features": features}, edges=edges)
        heard = not torch.equal(before[edge[1]][0, 1], after[edge[1]][0, 1])
        assert heard == (edge in edges)


@pytest.mark.parametrize("gate", [True, False])
def test_confidence_counts_only_through_the_gate(gate):
    arrays = batch((3, 3))
    doubtful = arrays | {"word_scores": arrays["word_scores"] / 10}
    first, second = (graph_output(own, confidence_gate=gate)["t"] for own in (arrays, doubtful))
    assert torch.equal(first, second) != gate


def test_the_fusion_gate_chooses_a_stream_for_each_dimension():
    fusion = GatedFusion(SPEC.model_copy(update={"language_width": 4}))
    fusion.gate.bias.data = torch.tensor([50.0] * 8 + [-50.0] * 8)
    features, states = torch.randn(2, 6), torch.randn(2, 4)
    first, other_meaning, other_look = fusion(features[[0, 0, 1]], states[[0, 1, 0]])
    assert torch.isclose(first, other_meaning).tolist() == [True] * 8 + [False] * 8
    assert torch.isclose(first, other_look).tolist() == [False] * 8 + [True] * 8


def test_the_decoder_is_bert_over_the_nodes_and_the_outputs():
    decoder = CaptionModel(SPEC).decoder
    words, previous = torch.randn(1, 3, 16), torch.tensor([[0, 2, 5, 3]])
    got = decoder(decoder.read([words], [torch.ones(1, 3, dtype=bool)]), previous)
    x = torch.cat([words, decoder.prompt, decoder._embed(previous, torch.arange(4), words)], 1)
    hidden = torch.full((8, 8), -math.inf).triu(1)
    hidden[:, :4] = 0
    config = BertConfig(
        hidden_size=16, num_attention_heads=2, intermediate_size=64, attn_implementation="eager"
    )
    for own in decoder.layers:
        bert = BertLayer(config).eval()
        attention, output = bert.attention.self, bert.attention.output
        attention.query, attention.key, attention.value = own.query, own.key, own.value
        output.dense, output.LayerNorm, bert.intermediate.dense = own.mix, own.first_norm, own.widen
        bert.output.dense, bert.output.LayerNorm = own.narrow, own.second_norm
        x = bert(x, hidden[None, None])
    pointers = decoder.pointer_query(x[:, 4:]) @ decoder.pointer_key(x[:, :3]).mT / 4
    wanted = torch.cat([decoder.classifier(x[:, 4:]), pointers], -1).log_softmax(-1)
    torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize("counts", [(0, 0), (2, 0), (0, 2), (3, 1)])
def test_padding_changes_nothing_and_is_never_copied(counts):
    model, tokens, size = CaptionModel(SPEC), torch.tensor([[2, 3, 2]]), 4 + counts[0]
    alone = model.follow(batch(counts), tokens)[0]
    padded = model.follow(batch(counts, (9, 7)), tokens.expand(2, -1))[0]
    torch.testing.assert_close(padded[:, :size], alone[:, :size])
    assert not padded[:, size:].exp().any()
