"""The T5 answerers' inputs and PyTorch models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from export.t5.checkpoint import load_checkpoint
from export.t5.checkpoint_t5 import with_vocabulary
from export.t5.model_samples import sample_features
from featurestore.records import Line
from signqa.errors import MissingFeatures, SignqaError
from signqa.features import Features
from signqa.generating.inputs import AXES, stack
from signqa.generating.inputs_photo import pooled
from tests.t5.tiny_models import tiny_t5, tiny_trained

KINDS = "latr", "prestu", "sal", "blip2"
SIGNS = ["PHỞ BÒ", "25 Nguyễn Huệ"], [], ["cơm"] * 9


def arrays_for(trained, texts, question="quán tên gì?", seed=0):
    features = sample_features(trained.inputs.spec, np.random.default_rng(seed), texts)
    return trained.inputs.build(features, question)


def states_for(trained, *examples):
    with torch.no_grad():
        return trained.model.encode(**{n: torch.tensor(x) for n, x in stack(examples).items()})[0]


def line(text, left, top, right, bottom):
    box = (left, top), (right, top), (right, bottom), (left, bottom)
    return Line(text, box, 1, (0, 0, 0), (0, 0, 0))


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_no_state_depends_on_the_batch(kind, published):
    trained = tiny_trained(kind, published=published, ocr_tokens=24, question_tokens=8)
    examples = [arrays_for(trained, texts, seed=seed) for seed, texts in enumerate(SIGNS)]
    assert examples[0].keys() <= AXES.keys()
    for together, example in zip(states_for(trained, *examples), examples, strict=True):
        [alone] = states_for(trained, example)
        torch.testing.assert_close(together[: len(alone)], alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_ablations_take_nothing_of_what_they_leave_out(kind):
    blind, unread = tiny_trained(kind, vision=False), tiny_trained(kind, ocr=False)
    assert not {"vit", "regions"} & set(blind.needs)
    assert not torch.equal(*(states_for(blind, arrays_for(blind, [x])) for x in ("phở", "bún")))
    photo = sample_features(unread.inputs.spec, np.random.default_rng(0), SIGNS[0])
    read, bare = (unread.inputs.build(x, "gì") for x in (photo, replace(photo, lines=())))
    assert "words" not in unread.needs
    assert torch.equal(states_for(unread, read), states_for(unread, bare))


def test_latr_places_each_word_within_its_line():
    inputs = tiny_trained("latr", vision=False, lowercase=True).inputs
    built = inputs.build(Features(500, 200, (line("PHỞ BÚN", 125, 50, 344, 100),)), "gì?")
    tokens = list(map(inputs.tokenizer.id_to_token, built["ids"]))
    assert tokens == ["▁gì", "</s>", "▁phở", "▁bún", "</s>"]
    assert built["placed"].tolist() == [0, 0, 1, 1, 1]
    wanted = [[250, 250, 437, 500, 187, 250], [500, 250, 688, 500, 187, 250]]
    np.testing.assert_allclose(built["layout"][2:4], wanted, atol=1)


def test_too_much_text_loses_its_small_print():
    inputs = tiny_trained("prestu", vision=False, ocr_tokens=5).inputs
    lines = line("bún", 0, 0, 9, 20), line("cơm chè", 0, 0, 9, 5), line("phở", 0, 0, 9, 40)
    assert inputs.decode(inputs.build(Features(9, 40, lines), "gì")["ids"]) == "gì bún phở"


_INPUTS = {kind: tiny_trained(kind, ocr_tokens=20).inputs for kind in ("text", *KINDS)}
_TEXT = st.lists(st.sampled_from(["</s>", "<pad>", "<c>", " ", "{text}"]) | st.text(max_size=9))


@given(st.sampled_from(list(_INPUTS)), st.lists(_TEXT.map("".join), max_size=3), _TEXT.map("".join))
def test_any_text_stays_text_and_within_the_limits(kind, texts, question):
    inputs = _INPUTS[kind]
    built = inputs.build(sample_features(inputs.spec, np.random.default_rng(0), texts), question)
    ids = built["ids"].tolist()
    assert not {inputs.pad, inputs.eos} & {*inputs.encode(" ".join([*texts, question]))}
    assert inputs.pad not in ids
    assert len(ids) <= 64 + 20 + 50
    assert {len(x) for name, x in built.items() if AXES[name] == "tokens"} == {len(ids)}


def test_patches_are_averaged_by_area():
    tokens = np.array([[-1], *([n] for n in range(16))])
    assert pooled(tokens, 2)[:, 0].tolist() == [-1, 2.5, 4.5, 10.5, 12.5]
    with pytest.raises(SignqaError, match="16 patches"):
        pooled(tokens, 5)


def test_features_of_another_width_are_refused():
    photo = Features(1, 1, (), {"vit": {"tokens": np.zeros((5, 9))}})
    with pytest.raises(MissingFeatures, match="8 wide"):
        _INPUTS["prestu"].build(photo, "gì")


@pytest.mark.parametrize(("kind", "tied"), list(zip(KINDS, [True, False] * 2, strict=True)))
def test_a_saved_model_keeps_its_loss_which_is_that_of_transformers(kind, tied, tmp_path):
    trained = tiny_trained(kind, tied=tied)
    trained.save(tmp_path)
    loaded = load_checkpoint(str(tmp_path), kind)
    assert (loaded.model.t5.lm_head.weight is loaded.model.t5.shared.weight) == tied
    batch = {n: torch.tensor(x) for n, x in stack([arrays_for(loaded, x) for x in SIGNS]).items()}
    labels = torch.tensor([[5, 6, 1], [7, 1, 0], [1, 0, 0]])
    states, mask = trained.model.encode(**batch)
    wanted = trained.model.t5(
        encoder_outputs=(states,), attention_mask=mask, labels=labels.where(labels > 0, -100)
    )
    torch.testing.assert_close(loaded.model(labels, labels, **batch), wanted.loss * 6 / 3)
    with pytest.raises(SignqaError, match=f"holds a {kind} model"):
        load_checkpoint(str(tmp_path), "text")


def test_a_new_token_leaves_an_untied_output_as_it_was():
    t5 = tiny_t5(tied=False)
    head = t5.lm_head.weight.clone()
    assert torch.equal(with_vocabulary(t5, len(head) + 1).lm_head.weight[:-1], head)


@pytest.mark.parametrize("name", ["google/flan-t5-small", "google-t5/t5-small"])
def test_a_published_t5_answers_as_in_transformers(name):
    trained = load_checkpoint(cached(name))
    built = trained.inputs.build(Features(9, 9, (line("Blue Cafe", 0, 0, 9, 9),)), "Which cafe?")
    ids = AutoTokenizer.from_pretrained(cached(name))("question: Which cafe? context: Blue Cafe")
    assert built["ids"].tolist() == ids.input_ids
    answer = trained.model.generate(stack([built]), max_new_tokens=6)
    assert torch.equal(
        answer, trained.model.t5.generate(torch.tensor([ids.input_ids]), max_new_tokens=6)
    )
    assert "Blue" in trained.inputs.decode(answer[0].tolist())


def cached(name):
    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    return str(Path(config).parent)
