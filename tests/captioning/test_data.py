"""Captions' tokens, targets, files and scores, and word vectors."""

import gzip
import json
import math
import unicodedata

import fasttext
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signqa.captioning.files import read_predictions, read_references
from signqa.captioning.inputs import MAX_REGIONS, MAX_WORDS, NodeBuilder
from signqa.captioning.language import phrases_of
from signqa.captioning.samples import sample_photo
from signqa.captioning.scores import score_captions
from signqa.captioning.spec import Spec
from signqa.captioning.vectors import WordVectors
from signqa.captioning.wording import join, split
from signqa.errors import MissingFeatures, SignqaError
from signqa.text import normalise
from training.captioning.fasttext_file import read_vectors
from training.captioning.targets import align, targets, vocabulary_of

SIGN = ["Hoàng", "Sa", "PHỞ", "HOÀNG", "GIA", "cô", "Huê", "Nguyễn", "Huê"]


def test_a_caption_survives_its_tokens():
    text = 'Quán "Phở 24" (Q.1), giảm 50% - gọi 0903.456.789!'
    assert split(text)[:5] == ["Quán", '"', "Phở", "24", '"']
    assert join(split(text)) == text


@given(st.text('aộ1 .,"(-', max_size=20) | st.text(max_size=8))
def test_only_spaces_can_change(text):
    assert join(split(text)).replace(" ", "") == normalise(text).replace(" ", "")


def test_a_word_is_copied_from_where_its_neighbours_are():
    tokens = align("Có quán Hoàng Gia ở Nguyễn Huệ, bán phở", SIGN)
    assert [own.sources for own in tokens] == [[], [], [3], [4], [], [7], [8], [], [], [2]]
    assert [own.text for own in tokens if own.quoted] == ["Hoàng", "Gia", "Nguyễn"]


def test_the_vocabulary_leaves_out_what_is_copied_or_seen_once():
    captions = ["Quán Hoàng Gia ở Hà Nội", "Quán Hoàng Gia, Hà Nội"]
    assert vocabulary_of(align(text, SIGN) for text in captions) == ["", "", "Hà", "Nội", "quán"]


def test_targets_take_either_source_unless_the_word_is_quoted():
    tokens, ids = align("phở ngon Hoàng Gia", SIGN), {"phở": 2, "gia": 3}
    found = targets(tokens, ids, 9)
    rows = [row[own].tolist() for row, own in zip(*found.values(), strict=True)]
    assert rows == [[2, 4 + 2], [], [4 + 3], [4 + 4], [0]]
    assert len(targets(tokens, ids, 2)["choices"]) == 2


def test_phrases_end_with_their_lines():
    boxes = np.array([[0, 0, 9, 9], [10, 1, 19, 9], [20, 12, 29, 20], [0, 12, 9, 20]])
    assert phrases_of("abcd", boxes) == (("a", "b"), ("c",), ("d",))


def test_a_crowded_photo_keeps_its_tallest_words_and_odd_features_are_refused():
    spec = Spec(vocabulary=[], word_width=6)
    photo = sample_photo(spec, np.random.default_rng(0), 130, 0)
    boxes, kept = photo.arrays["words"]["boxes"], NodeBuilder(spec).build(photo).words.boxes
    assert sorted(kept[:, 3] - kept[:, 1]) == sorted(boxes[:, 3] - boxes[:, 1])[-MAX_WORDS:]
    with pytest.raises(MissingFeatures, match="6 wide"):
        NodeBuilder(Spec(vocabulary=[], word_width=8)).build(photo)


def test_a_crowded_photo_keeps_its_best_regions_in_whatever_order_they_come():
    spec = Spec(vocabulary=[], word_width=6, region_width=1)
    photo = sample_photo(spec, np.random.default_rng(0), 1, 130)
    regions = photo.arrays["regions"]
    best = regions["features"][regions["scores"].argsort()[-MAX_REGIONS:], 0]
    assert sorted(NodeBuilder(spec).build(photo).arrays["region_features"][:, 0]) == sorted(best)


ROWS = [{"image_id": 7, "caption": "một"}, {"image_id": "7", "caption": "hai"}]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(dict(enumerate([*ROWS, {"image_id": "8", "caption": " "}])), indent=1),
        "\ufeff" + json.dumps(ROWS, ensure_ascii=False),
        "\r\n\r\n".join(map(json.dumps, ROWS)),
    ],
)
def test_layouts(tmp_path, text):
    (path := tmp_path / "captions.json").write_bytes(text.encode())
    assert read_references(path) == {"7": ["một", "hai"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no captions"),
        (b'{"0": {"image_id"', "not JSON"),
        (b'{"a": {"caption": "x"}}', "entry 'a' needs"),
        (b'[{"image_id": 1, "caption": null}]', "item 1 needs"),
        ("[]".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files(tmp_path, content, cause):
    (path := tmp_path / "captions.json").write_bytes(content)
    with pytest.raises(SignqaError, match=cause):
        read_references(path)


def test_predictions_are_matched_by_file_name(tmp_path):
    rows = [{"image": "a/7.jpg", "image_id": "f" * 64, "caption": "một"}]
    (path := tmp_path / "found.json").write_text(json.dumps(rows))
    assert read_predictions(path, ["8", "7"]) == [None, "một"]
    with pytest.raises(SignqaError, match="no caption for any"):
        read_predictions(path, ["8"])
    path.write_text(json.dumps(ROWS))
    with pytest.raises(SignqaError, match="2 captions for 7"):
        read_predictions(path, ["7"])


def test_predictions_are_found_as_their_photos_are(tmp_path):
    images = "p/a/1.jpg", "p/COCO_000042.jpg", unicodedata.normalize("NFD", "p/phở.jpg")
    rows = [{"image": image, "caption": str(number)} for number, image in enumerate(images)]
    (path := tmp_path / "found.json").write_text(json.dumps(rows))
    assert read_predictions(path, ["a/1.jpg", "b/1.jpg", "42", "phở.jpg"]) == ["0", None, "1", "2"]


def test_scores_are_those_worked_out_by_hand():
    references = [["quán phở hoà bình đông khách"], ["tiệm hoa nhỏ ven đường"]]
    same = unicodedata.normalize("NFD", "QUÁN PHỞ HÒA BÌNH, đông khách.")
    scores = score_captions([same, "mèo"], references)
    brevity = math.exp(1 - 11 / 7)
    assert scores["BLEU-1"] == pytest.approx(brevity * 6 / 7)
    assert scores["BLEU-4"] == pytest.approx(brevity * (6 / 7) ** 0.25)
    assert scores["METEOR"] == pytest.approx((1 - 0.5 / 6**3) / 2)
    assert (scores["ROUGE-L"], scores["CIDEr"]) == pytest.approx((0.5, 5))
    assert max(score_captions(["", ""], references).values()) < 1e-6


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A model from fastText itself, and its file."""
    folder = tmp_path_factory.mktemp("fasttext")
    (folder / "text").write_text("quán phở hòa bình ở Huế\n" * 20, "utf-8")
    options = {"dim": 4, "minn": 1, "maxn": 4, "bucket": 97, "epoch": 1, "lr": 0, "verbose": 0}
    model = fasttext.train_unsupervised(str(folder / "text"), thread=1, **options)
    rows = np.random.default_rng(0).normal(size=model.get_input_matrix().shape)
    model.set_matrices(rows.astype(np.float32), model.get_output_matrix())
    model.save_model(str(folder / "model.bin"))
    return model, folder / "model.bin"


@pytest.fixture(scope="module")
def served(reference):
    folder = reference[1].parent
    for name, content in read_vectors(reference[1]).files().items():
        (folder / name).write_bytes(content)
    return WordVectors.load(folder.joinpath)


def assert_parallel(got, wanted):
    """The model takes only a vector's direction."""
    assert got / np.linalg.norm(got) == pytest.approx(wanted / np.linalg.norm(wanted), abs=5e-3)


@given(word=st.text("bđnqửẵ1.😀", min_size=1, max_size=6))
def test_unlisted_words_get_fasttexts_vectors(reference, served, word):
    assert_parallel(served.look_up(word), reference[0][word])


@pytest.mark.parametrize(("seen", "listed"), [("PHỞ", "phở"), ("HOÀ", "hòa"), ("huế", "Huế")])
def test_listed_words_are_found_in_any_spelling(reference, served, seen, listed):
    assert_parallel(served.look_up(seen), reference[0][listed])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_vectors(tmp_path, pack):
    (path := tmp_path / "vi.vec").write_bytes(pack("2 2\r\nPhở 1 -2 \r\nphở 3 4\r\n\r\n".encode()))
    vectors = read_vectors(path)
    assert (vectors.look_up("PHỞ").tolist(), vectors.look_up("bún").tolist()) == ([1, -2], [0, 0])


def test_damaged_vectors_are_refused(reference, tmp_path):
    whole, path = reference[1].read_bytes(), tmp_path / "bad"
    texts = [b"", b"2 2\na 1 2\n", b"1 2\na 1\n", b"1 1\na x\n", b"1 1\na nan\n", b"a 1\n"]
    for content in (*texts, whole[:50], whole[:110], whole[:900], gzip.compress(whole)):
        path.write_bytes(content)
        with pytest.raises(SignqaError, match="cannot read the vectors"):
            read_vectors(path)
