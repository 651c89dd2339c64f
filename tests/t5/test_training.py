"""`signqa train` for the T5 answerers, for a few steps."""

import json
import random

import pytest
import torch

from export.t5.checkpoint import load_checkpoint
from featurestore.batch import Batch
from featurestore.records import Source
from signqa import Pipeline
from signqa.bundle import write_bundle
from signqa.errors import SignqaError
from signqa.features import Features
from signqa.generating.inputs import stack
from signqa.images import image_id
from tests.t5.tiny_models import save_tiny_t5
from tests.t5.toy_corpus import DISHES, MODELS, READING, fill_store, toy_photo, train, write_gold
from tests.tiny_vision import tiny_vision
from training.answerer.text_only import unplaced
from training.stored import find_labelled, with_features
from training.t5.examples import split_text


@pytest.fixture(autouse=True)
def _corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIGNQA_STORE", "store")
    fill_store("store", range(6))
    write_gold(tmp_path / "gold.jsonl", range(4))
    write_gold(tmp_path / "other.jsonl", [4, 5])
    save_tiny_t5(tmp_path / "t5", layers=1)


def load_stored(gold, pipeline, roles):
    return with_features(find_labelled(gold, None, pipeline.store), pipeline, roles)


def weights(folder):
    return load_checkpoint(folder).model.state_dict()


def test_a_paused_run_resumes_under_the_papers_settings_to_the_same_weights(tmp_path):
    command = ["latr", "gold.jsonl", "--t5", "t5", "--epochs", 2, "--validation", "other.jsonl"]
    assert "score" in train(*command, "-o", "a")
    assert "Paused" in train(*command, "-o", "b", "--minutes", 0)
    with pytest.raises(SignqaError, match="not finished"):
        load_checkpoint("b")
    with pytest.raises(SignqaError, match="ocr was True, not False"):
        train(*command, "-o", "b", "--no-ocr")
    labels = (gold := tmp_path / "gold.jsonl").read_text()
    gold.write_text(labels.replace('"answer": "', '"answer": "xe ', 1))
    with pytest.raises(SignqaError, match="labels differed"):
        train(*command, "-o", "b")
    gold.write_text(labels)
    assert "round 1/2" not in train(*command, "-o", "b")
    torch.testing.assert_close(weights("a"), weights("b"), atol=0, rtol=0)
    trained = load_checkpoint("a")
    paper = {"batch": "128", "rate": "3e-05", "dropout": "0.2", "weight_decay": "0.0001"}
    assert paper.items() <= trained.recipe.items()
    assert (trained.needs, trained.model.t5.config.dropout_rate) == ({"vit": MODELS["vit"]}, 0.2)


@pytest.mark.parametrize(
    ("kind", "options", "roles"),
    [
        ("sal", ["--no-ocr"], {"regions"}),
        ("sal", ["--no-vision"], {"words"}),
        ("blip2", ["--no-vision"], set()),
        ("latr", ["--no-ocr", "--generated", 3, "--as-read", "--grid", 2], {"vit"}),
    ],
)
def test_an_ablation_needs_only_the_features_that_it_takes(kind, options, roles):
    train(kind, "gold.jsonl", "--t5", "t5", "--epochs", 1, "-o", "out", *options)
    assert load_checkpoint("out", kind).needs == {role: MODELS[role] for role in roles}


def test_split_ocr_teaches_the_rest_of_the_text_and_other_kinds_start_from_it(tmp_path):
    with Pipeline() as pipeline:
        photos = load_stored(tmp_path / "gold.jsonl", pipeline, ()).photos
    examples = list(split_text(photos * 9, random.Random(0)))
    assert {len(example.reading.lines) for example in examples} == {0, 1, 2, 3}
    for example in examples:
        assert [*(line.text for line in example.reading.lines), *example.answer.split()] == DISHES
    how = "--t5", "t5", "--epochs", 1, "--rate", 0.01, "--validation", "other.jsonl"
    train("prestu", "--split-ocr", *how, "-o", "first")
    train("latr", "gold.jsonl", "--start", "first", "--epochs", 1, "--rate", 0, "-o", "second")
    first, second = weights("first"), weights("second")
    assert load_checkpoint("first").recipe["examples"] == 4  # all stored, less those held out
    recipe = load_checkpoint("second").recipe
    assert (recipe["start"], "t5" in recipe) == ("first", False)
    torch.testing.assert_close({name: second[name] for name in first}, first)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("latr -o out", "file of questions"),
        ("latr gold.jsonl -o t5 --t5 t5", "not empty"),
        ("latr gold.jsonl -o theirs --t5 t5", "not empty"),
        ("answerer -o t5 --start built-in --rounds 1 --examples 1", "not empty"),
        ("reader -o t5 --rounds 1 --examples 1", "not empty"),
        ("reader -o out --labels photo.jsonl --rounds 1 --examples 1", 'no "lines"'),
        ("answerer -o out --start bundle", "built-in kind"),
        ("latr gold.jsonl -o out --start bundle", "it is a bundle"),
        ("latr gold.jsonl -o out --t5 t5 --validation photo.jsonl", "no question with an answer"),
        ("small-t5 -o out --signs 1 --vocabulary 500 --labels photo.jsonl", "cannot learn 500"),
        ("latr gold.jsonl -o out --t5 ./absent", "not a folder"),
        ("latr gold.jsonl -o out --t5 t5 --store empty", "no such photo.*0.jpg"),
        # The store's 0.jpg is some other corpus's.
        ("answerer -o out --labels gold.jsonl --images t5 --start built-in --rounds 1", "no such"),
        ("latr blank.csv -o out --t5 t5 --epochs 1", "line 2: the question is empty"),
        ("latr gold.jsonl -o out --split-ocr", "PreSTU"),
        ("sal gold.jsonl -o out --generated 5", "stored features"),
    ],
)
def test_a_run_that_cannot_work_is_refused(command, cause, tmp_path):
    write_bundle(tmp_path / "bundle", "answerer", {}, {}, kind="t5")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "best.pt").touch()
    (tmp_path / "a.jpg").touch()
    (tmp_path / "blank.csv").write_text("image,question,answer\n0.jpg,,phở")
    row = {"image": "a.jpg", "question": "".join(map(chr, range(0x4E00, 0x5000))), "answer": ""}
    (tmp_path / "photo.jsonl").write_text(json.dumps(row))
    with pytest.raises(SignqaError, match=cause):
        train(*command.split())


def test_features_from_two_models_are_not_mixed(tmp_path):
    fill_store("store", [6], MODELS | {"vit": "0e" * 32})
    with Pipeline() as pipeline, pytest.raises(SignqaError, match=r"6.jpg have vit .* different"):
        load_stored(write_gold(tmp_path / "gold.jsonl", [0, 6]), pipeline, ["vit"])


def test_missing_features_are_made_from_the_photos(sign, tmp_path):
    with Pipeline(vision=tiny_vision(tmp_path / "vit")) as pipeline:
        data = load_stored(sign.with_name("gold.jsonl"), pipeline, ["vit"])
        assert data.needs == {"vit": pipeline.supply.models["vit"].fingerprint}
        assert data.photos[0].features().arrays["vit"]["tokens"].shape == (16, 8)


def test_imported_words_are_used_even_where_the_photo_is_at_hand(sign, tmp_path):
    batch, own = Batch(), image_id(sign.read_bytes())
    batch.add_reading(own, MODELS["ocr"], READING)
    batch.add_arrays(own, MODELS["words"], toy_photo(0)[0]["words"], "words")
    batch.add_source(own, Source("9.jpg", str(sign), ""))
    with Pipeline() as pipeline:
        pipeline.store.commit(batch)
        data = load_stored(write_gold(tmp_path / "gold.jsonl", [9]), pipeline, ["words"])
    assert data.needs == {"words": MODELS["words"]}


def test_a_new_small_t5_spells_vietnamese_and_already_continues_its_input(tmp_path):
    train("small-t5", "-o", "small", "--signs", 60, "--vocabulary", 900, "--layers", 1)
    text = "cửa hàng điện thoại quận bình thạnh"
    small = load_checkpoint("small")
    ids, rare = small.inputs.encode(text), "khuỷu ỹ 0903.456"
    assert small.inputs.decode(small.inputs.encode(rare)) == rare
    arrays = stack([small.inputs.build(Features(1, 1, unplaced([text]).lines), "gì")])
    begun = torch.tensor([[small.inputs.pad, *ids[:2]]])
    finished = small.model.generate(arrays, decoder_input_ids=begun, max_new_tokens=len(ids) - 2)
    assert small.inputs.decode(finished[0].tolist()) == text
    (tmp_path / "small" / "tokenizer.json").unlink()  # some T5s come with spiece.model alone
    assert load_checkpoint("small").inputs.encode(text) == ids
