"""The fusing transformer, from a ViVQA table to answers, with tiny encoders."""

import shutil

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from export.command import app as export
from export.fusing.bundle import save_fusing
from export.fusing.checkpoint import Trained
from export.fusing.model import FusingTransformer
from export.phobert import load_encoder
from signqa.errors import MissingFeatures, SignqaError
from signqa.fusing.answerer import FusingAnswerer
from signqa.fusing.inputs import FusingSpec
from signqa.pipeline import Pipeline
from signqa.runtime import Runtime
from signqa.tables.gold import read_gold
from tests.captioning.tiny_phobert import save_phobert
from tests.tiny_vision import tiny_vision
from training.command import app as train
from training.fusing.scenes import write_scenes
from training.fusing.train import one_cycle

# Neither the photo nor the question alone decides an answer.
QUESTIONS = "màu của con mèo", "có bao nhiêu"
PAINTS = {(220, 30, 30): ("màu đỏ", "hai"), (30, 30, 220): ("màu xanh", "")}


def run(app, *args):
    return CliRunner().invoke(app, [*map(str, args)], catch_exceptions=False)


def train_in(folder, output, *more):
    files = folder / "train.csv", "--store", folder / "store", "--vision", folder / "vision"
    model = "--encoder", folder / "phobert", "--pairs", "0:0,2:2", "--width", 16, "--heads", 2
    recipe = "--epochs", 4, "--batch", 8, "--rate", 0.01, "--mixed-precision", "no"
    return run(train, "mft", *files, *model, *recipe, "-o", output, *more)


def paint(path, colour, shift):
    Image.new("RGB", (32, 32), tuple(channel + shift for channel in colour)).save(path)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("fusing"), [",question,answer,img_id,type"]
    save_phobert(folder / "phobert")
    tiny_vision(folder / "vision", layers=(0, 2))
    for number, (colour, answers) in enumerate([*PAINTS.items()] * 2):
        paint(folder / f"COCO_val2014_{number:012}.png", colour, 4 * number)
        for question, answer in [*zip(QUESTIONS, answers, strict=True)] * 12:
            rows.append(
                f"{len(rows)},{question},{answer.upper() if len(rows) == 1 else answer},{number},0"
            )
    (folder / "train.csv").write_text("\n".join(rows), "utf-8")
    train_in(folder, folder / "run", "--validation", folder / "train.csv")
    run(export, "mft", folder / "run", "-o", folder / "mft")
    return folder


def test_it_learns_from_photo_and_question_and_answers_as_a_bundle(folder, tmp_path):
    photos = [paint(tmp_path / f"{colour[0]}.png", colour, 5) for colour in PAINTS]
    queries = [(photo, f"{question.capitalize()}?") for photo in photos for question in QUESTIONS]
    with Pipeline(tmp_path / "store", answerer=folder / "mft", vision=folder / "vision") as own:
        answers = own.ask_batch(queries)
        first = next(own.features_stream(photos[:1], own.answerer.needs)).features
    assert [found.answer for found in answers] == ["màu đỏ", "hai", "màu xanh", None]

    trained = Trained.load(folder / "run")
    feed = trained.inputs.build(first, queries[0][1])
    wanted = trained.model(**{name: torch.from_numpy(x)[None] for name, x in feed.items()})
    assert answers[0].confidence == pytest.approx(wanted.max().item(), abs=1e-4)

    on_torch = FusingAnswerer(folder / "mft", Runtime("cpu", backend="torch"))
    on_torch._graph.fixed_shapes = True  # pads as for a GPU
    [padded] = on_torch.answer([(first, queries[0][1])])
    assert padded.confidence == pytest.approx(answers[0].confidence, abs=1e-4)

    # With the layers in the store, no ViT is needed; without them, the message says what is.
    with Pipeline(tmp_path / "store", answerer=folder / "mft") as own:
        assert own.ask(*queries[0]).confidence == pytest.approx(answers[0].confidence, abs=1e-6)
        with pytest.raises(MissingFeatures, match="--vision"):
            own.ask(paint(tmp_path / "new.png", (9, 9, 9), 0), "màu gì")


def test_it_takes_the_encoder_s_own_states_and_ignores_padding(folder):
    encoder, tokenizer = load_encoder(str(folder / "phobert"))
    sizes = {"width": 8, "heads": 2, "image_tokens": 5, "image_width": 6}
    spec = FusingSpec(pairs=[(0, 0), (1, 2)], answers=["a", "b", "c"], **sizes)
    model = FusingTransformer(encoder, spec, tokenizer.pad).eval()
    ids, layers = torch.tensor([tokenizer.encode("số điện thoại là gì")]), torch.randn(1, 2, 5, 6)
    wanted = encoder(ids, output_hidden_states=True).hidden_states
    torch.testing.assert_close(tuple(model.text_states(ids, torch.zeros(1))), wanted)
    padded = torch.nn.functional.pad(ids, (0, 4), value=tokenizer.pad)
    torch.testing.assert_close(model(padded, layers), model(ids, layers))
    for pair in range(2):
        changed = layers.index_fill(1, torch.tensor(pair), 0)
        assert not torch.allclose(model(ids, changed), model(ids, layers))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--pairs", "0,2"), "IMAGE:TEXT"),
        (("--pairs", "0:0,1:1"), "export vit NAME --layers 0,1"),
        (("--pairs", "0:3"), "only 2 layers"),
        (("--heads", 3), "not a multiple"),
    ],
)
def test_bad_options_are_refused_before_any_work(folder, tmp_path, monkeypatch, options, cause):
    monkeypatch.setattr("training.stored.with_features", None)
    with pytest.raises(SignqaError, match=cause):
        train_in(folder, tmp_path / "run", *options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("word", "cause"), [("hai", "answer list"), ("mèo", "labels differed")])
def test_a_run_does_not_resume_with_other_labels(folder, tmp_path, word, cause):
    shutil.copytree(folder, copy := tmp_path / "copy")
    table = copy / "train.csv"
    table.write_text(table.read_text("utf-8").replace(word, "ba"), "utf-8")
    same = "--encoder", folder / "phobert", "--validation", folder / "train.csv"
    with pytest.raises(SignqaError, match=cause):
        train_in(copy, copy / "run", *same)


def test_the_bundle_does_not_tell_where_the_encoder_lay(folder):
    assert str(folder) not in (folder / "mft" / "manifest.json").read_text()


def test_export_refuses_a_wrong_folder_or_graph(folder, tmp_path, monkeypatch):
    import onnx

    with pytest.raises(SignqaError, match="signqa train mft"):
        run(export, "mft", folder / "phobert", "-o", tmp_path / "out")
    trained, graph = Trained.load(folder / "run"), onnx.load(folder / "mft" / "model.onnx")
    trained.model.classifier[-1].bias.data[0] += 1
    monkeypatch.setattr("export.fusing.bundle.to_onnx", lambda *_, **__: graph)
    with pytest.raises(SignqaError, match="differs from PyTorch"):
        save_fusing(trained, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_rate_makes_one_cycle():
    assert [*map(one_cycle, (0, 0.05, 0.525, 1))] == pytest.approx([0.04, 1, 0.5, 0])


def test_scenes_come_in_vivqa_s_layout_and_follow_from_their_numbers(tmp_path):
    write_scenes(tmp_path / "a.csv", tmp_path / "a", range(3))
    write_scenes(tmp_path / "b.csv", tmp_path / "b", range(2, 4))
    first, second = read_gold(tmp_path / "a.csv")[2], read_gold(tmp_path / "b.csv")[0]
    assert [qa.type for qa in first.questions] == ["0", "1", "2", "3"]
    assert [qa.answers for qa in first.questions] == [qa.answers for qa in second.questions]
    files = [(tmp_path / own / "scene_000000000002.jpg").read_bytes() for own in "ab"]
    assert files[0] == files[1]
