"""`signqa store import`, and answering from what it stores."""

import csv
import json
import os
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from featurestore.regions import Regions
from featurestore.store import FeatureStore
from featurestore.words import Words
from signqa import Pipeline
from signqa.cli.main import app
from signqa.errors import SignqaError
from signqa.images import image_id
from tests.papers import feature_files as files
from tests.papers.feature_files import LINES, PHONE, SIZE, save
from tests.papers.test_unpickling import Call

QUESTION, COLOUR = "Số điện thoại là gì?", "Biển hiệu có màu gì?"
TEXTS = [text.replace("Húê", "Huế") for text in files.WORDS]


@pytest.fixture
def run(tmp_path):
    def invoke(*args):
        arguments = [*map(str, args), "--store", str(tmp_path / "store")]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke


@pytest.fixture
def add(run):
    def checked(*args):
        result = run("store", "import", *args)
        assert result.exit_code == 0, result.output
        return result

    return checked


@pytest.fixture
def stored(tmp_path):
    """A photo's newest text, words and regions."""

    def find(name):
        with Pipeline(tmp_path / "store") as pipeline:
            photo, store = pipeline.lookup(name), pipeline.store
            assert store.verify() == []
            arrays = {
                role: kind.from_arrays(store.get_arrays(photo.image_id, model))
                for role, kind in (("words", Words), ("regions", Regions))
                if (model := store.newest(photo.image_id, role))
            }
            return photo, arrays.get("words"), arrays.get("regions")

    return find


@pytest.fixture
def photos(tmp_path, sign):
    """A folder with one photo, twice the size that the feature files give."""
    (tmp_path / "photos").mkdir()
    Image.open(sign).resize((1600, 800)).save(tmp_path / "photos" / "000000000042.jpg")
    return tmp_path / "photos"


def count(tmp_path):
    with FeatureStore(tmp_path / "store") as store:
        return store.stats().images


def as_tensors(content):
    return {x: torch.tensor(y) if isinstance(y, np.ndarray) else y for x, y in content.items()}


@pytest.mark.parametrize(
    "content",
    [
        files.words(weight=SIZE[0], height=SIZE[1]),
        files.words(width=np.int64(SIZE[0]), height=np.int64(SIZE[1])),
        files.words(boxes=files.WORD_BOXES.tolist(), width=SIZE[0], height=SIZE[1]),
        as_tensors(files.words(weight=SIZE[0], height=SIZE[1])),
        {key: np.asarray(own).tolist() for key, own in files.words(width=800, height=400).items()},
        files.keyed_words(),
    ],
)
def test_every_layout_of_words_gives_the_same(add, stored, tmp_path, content):
    add(save(tmp_path / "000000000042.npy", content))
    photo, words, _ = stored("42")
    assert [line.text for line in photo.lines] == LINES
    assert photo.lines[0].box == ((160, 40), (580, 40), (580, 150), (160, 150))
    assert (words.texts, words.width, words.height) == (TEXTS, *SIZE)
    np.testing.assert_allclose(words.boxes, files.WORD_BOXES, atol=0.01)
    np.testing.assert_allclose(words.scores, 0.9)
    for name in "det_features", "rec_features":
        np.testing.assert_allclose(getattr(words, name), files.words()[name], atol=2e-3)


def test_blank_words_are_dropped_and_repeated_ones_read_once(add, stored, tmp_path):
    content = files.words(texts=[" ", "BÒ", "BO", *[" "] * 6], scores=[0.9, 0.8] + [0.4] * 7)
    content["boxes"][2] = content["boxes"][1] + 0.002
    empty = {name: [] for name in content}
    add(save(tmp_path / "a.npy", content), save(tmp_path / "b.npy", empty))
    photo, words, _ = stored("a")
    assert ([line.text for line in photo.lines], words.texts) == (["BÒ"], ["BÒ", "BO"])
    np.testing.assert_allclose(words.rec_features, content["rec_features"][1:3], atol=2e-3)
    photo, words, _ = stored("b")
    assert not photo.lines and words.det_features.shape == (0, 256)


@pytest.mark.parametrize("layout", ["arrays", "tensors", "tsv"])
@pytest.mark.parametrize("regions_first", [False, True])
def test_separate_runs_land_on_one_photo_and_share_its_size(
    add, stored, tmp_path, layout, regions_first
):
    size = {"width": SIZE[0], "height": SIZE[1]} if layout == "tsv" else {}
    sources = [save(tmp_path / "ocr" / "000000000042.npy", files.words(**size)).parent]
    if layout == "tsv":
        sources.append(tmp_path / "predictions.tsv")
        sources[1].write_text(files.tsv_row("42.jpg") + "\n", "utf-8-sig", newline="\r\n")
    else:
        content = as_tensors(files.regions()) if layout == "tensors" else files.regions()
        sources.append(save(tmp_path / "vinvl" / "42.npy", content))
    for source in (sources[::-1] if regions_first else sources) * 2:
        add(source)
    photo, words, regions = stored("0042.png")
    assert count(tmp_path) == 1
    assert {(x.width, x.height) for x in (photo.reading, words, regions)} == {SIZE}
    assert photo.lines[0].box[2] == (580, 150)
    assert regions.names == ["biển hiệu", "chữ"]
    assert list(map(list, regions.attributes)) == [["đỏ", "lớn"], []]
    np.testing.assert_allclose(regions.boxes, files.REGION_BOXES)
    np.testing.assert_allclose(regions.features, files.regions()["region_features"], atol=2e-3)


@pytest.mark.parametrize("order", ["precomputed first", "precomputed between", "given"])
def test_features_land_on_the_photo_itself(run, add, stored, tmp_path, photos, order):
    steps = [
        ("store", "import", save(tmp_path / "ocr" / "42.npy", files.words())),
        ("store", "import", save(tmp_path / "vinvl" / "42.npy", files.regions())),
    ]
    if order == "given":
        steps[1] += "--images", photos
    else:
        steps.insert(order == "precomputed between", ("precompute", photos))
    assert [run(*step).exit_code for step in steps] == [0] * len(steps)
    photo, words, regions = stored("42")
    assert photo.image_id == image_id((photos / "000000000042.jpg").read_bytes())
    assert count(tmp_path) == 1 and words.texts == TEXTS
    np.testing.assert_allclose(words.boxes, files.WORD_BOXES * 2, atol=0.01)
    np.testing.assert_allclose(regions.boxes, files.REGION_BOXES * 2)
    assert run("ask", "42", COLOUR).stdout.startswith("màu")
    [row] = run("answer", "-q", QUESTION).stdout.splitlines()
    assert json.loads(row)["image"] == "000000000042.jpg"


def test_imported_photos_answer_by_name_without_the_image(run, add, tmp_path):
    save(tmp_path / "ocr" / "42.npy", files.keyed_words())
    save(tmp_path / "ocr" / unicodedata.normalize("NFD", "phở.npy"), files.words())
    (tmp_path / "ocr" / "._42.npy").write_text("macOS's companion")
    assert add(tmp_path / "ocr").stdout == "imported the words of 2 photos\n"
    names = ["42", "000000000042.jpg", "phở.jpg"]
    assert [run("ask", name, QUESTION).stdout.strip() for name in names] == [PHONE] * 3
    rows = [json.dumps({"image": name, "question": QUESTION, "answer": PHONE}) for name in names]
    (gold := tmp_path / "gold.jsonl").write_text("\n".join(rows))
    for more in (), ("--images", tmp_path / "ocr"):
        answers = run("answer", gold, *more).stdout.splitlines()
        assert [json.loads(row)["answer"] for row in answers] == [PHONE] * 3
        report = run("evaluate", gold, "--json", *more)
        assert report.exit_code == 0 and json.loads(report.stdout)["em"] == 100
    assert json.loads(run("ask", "42", COLOUR, "--json").stdout)["answer"] is None
    assert "PHỞ BÒ" in run("search", "pho bo").stdout


def test_a_tsv_that_a_table_tool_saved_again_is_read(add, tmp_path):
    with (tmp_path / "saved.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerow(files.tsv_row("42").strip().split("\t"))
    assert add(tmp_path / "saved.tsv").stdout == "imported the regions of 1 photos\n"


def test_nothing_is_overwritten_unasked(run, add, stored, tmp_path):
    add(save(tmp_path / "train" / "1.npy", files.words()))
    other = save(tmp_path / "dev" / "1.npy", files.words(texts=["khác"] * len(TEXTS)))
    refused = run("store", "import", other)
    assert refused.exit_code == 1 and "--replace" in refused.stderr
    add(other, "--prefix", "dev/")
    assert (stored("1")[1].texts, stored("dev/1.jpg")[1].texts[0]) == (TEXTS, "khác")
    add(other, "--replace")
    assert stored("1")[1].texts[0] == "khác"
    add(tmp_path / "train", "--label", "another model")
    with FeatureStore(tmp_path / "store") as store:
        assert list(store.models_of(*store.named("1")).values()).count("words") == 2


def test_features_of_another_photo_are_refused(run, add, tmp_path, photos):
    upright = save(tmp_path / "42.npy", files.regions(width=400, height=800))
    assert "but the photo of that name has 1600x800" in (
        run("store", "import", upright, "--images", photos).stderr
    )
    Image.new("RGB", (9, 9)).save(photos / "42.png")
    assert "2 photos named 42" in run("store", "import", upright, "--images", photos).stderr
    run("precompute", photos)
    assert "2 different photos" in run("store", "import", upright).stderr


def test_bad_files_are_named_and_the_rest_are_kept(run, tmp_path):
    folder = tmp_path / "features"
    contents = {
        "would run": files.words(texts=Call(os.mkdir, (str(tmp_path / "ran"),))),
        "plain array": np.ones(3),
        "neither det_features nor region_features, but 'image'": {"image": np.ones(3)},
        "scores has 1 rows, not 9": files.words(scores=[1.0]),
        "rec_features holds NaN": files.words(rec_features=np.full((9, 4), np.nan)),
        "4 numbers a box": files.words(boxes=np.ones((9, 8))),
        "texts must hold text": files.words(texts=[None] * 9),
        "the limit is 2000": files.words(texts=["a"] * 2001),
        "width and height must": files.regions(width=0),
    }
    for number, content in enumerate(contents.values()):
        save(folder / f"{number}.npy", content)
    cut = save(folder / "a-good.npy", files.words()).read_bytes()[:-9]
    (folder / "b-cut.npy").write_bytes(cut)
    (folder / "c.tsv").write_text(files.tsv_row("x") + files.tsv_row("y")[:-9] + "\n")
    (folder / "d.tsv").write_text("image\tquestion\n" * 50)
    (folder / "loop").symlink_to(folder)
    result = run("store", "import", folder)
    causes = [*contents, "cut short", "c.tsv: line 2", "not VinVL's TSV"]
    assert all(x in line for x, line in zip(causes, result.stderr.splitlines(), strict=True))
    assert result.exit_code == 1 and count(tmp_path) == 2 and not (tmp_path / "ran").exists()


def test_a_mistyped_source_changes_nothing(run, tmp_path):
    good = save(tmp_path / "1.npy", files.words())
    (tmp_path / "empty").mkdir()
    for source, cause in ("absent", "No such file"), ("empty", "nor a folder with any"):
        with pytest.raises(SignqaError, match=cause):
            run("store", "import", good, tmp_path / source)
    assert not (tmp_path / "store").exists()


def test_features_can_be_filed_as_a_bundles(run, add, tmp_path, spotter, vinvl):
    file = save(tmp_path / "42.npy", files.words() | files.regions())
    with pytest.raises(SignqaError, match="has the role regions"):
        run("store", "import", file, "--as-reader", vinvl.bundle)
    add(file, "--as-reader", spotter.bundle, "--as-regions", vinvl.bundle)
    with Pipeline(tmp_path / "store", spotter.bundle, regions=vinvl.bundle) as pipeline:
        needs = {role: model.fingerprint for role, model in pipeline.supply.models.items()}
        [photo] = pipeline.features_stream(["42.jpg"], needs)
    assert photo.stale_model is None and photo.arrays.keys() == {"words", "regions"}
