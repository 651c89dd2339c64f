import shutil

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from hypothesis import given
from hypothesis import strategies as st
from transformers import PhobertTokenizer

from export.phobert import load_encoder
from signqa.errors import SignqaError
from signqa.language.phobert import PieceTokenizer
from signqa.language.phobert_words import compounds
from signqa.text import canonical
from tests.captioning.tiny_phobert import TEXT, save_phobert

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
fragments = st.sampled_from([*TEXT.split(), *TEXT, "😀", "Z", "w"])


@pytest.fixture(scope="module")
def phobert_folder(tmp_path_factory):
    return save_phobert(tmp_path_factory.mktemp("phobert"))


@pytest.fixture(scope="module")
def ours(phobert_folder, tmp_path_factory):
    """Saved and loaded again, as when serving."""
    folder = tmp_path_factory.mktemp("saved")
    for name, content in load_encoder(str(phobert_folder))[1].files().items():
        (folder / name).write_bytes(content)
    return PieceTokenizer.load(folder.joinpath)


@pytest.fixture(scope="module")
def theirs(phobert_folder):
    return PhobertTokenizer.from_pretrained(phobert_folder)


@given(text=st.lists(fragments, max_size=12).map("".join))
def test_pieces_are_those_of_transformers(ours, theirs, text):
    assert ours.pieces(text) == theirs.encode(text, add_special_tokens=False)


def test_text_is_lowered_and_segmented_first(ours, theirs):
    wanted = theirs.encode("cửa_hàng này tên là gì ? hoà")
    assert ours.encode("CỬA HÀNG này tên là gì? Hòa") == wanted
    assert theirs.unk_token_id not in wanted


def test_segmentation_is_that_of_underthesea():
    from underthesea import word_tokenize

    text = "sinh viên ở hòa bình hỏi số điện thoại của cửa hàng văn hóa phẩm , rồi đi mua thủy sản"
    wanted = [canonical(word).split() for word in word_tokenize(text)]
    assert compounds(canonical(text).split()) == wanted
    assert ["điện", "thoại"] in wanted


def test_syllables_share_their_compound_within_a_phrase(ours):
    ids, (first, second, empty, third, fourth) = ours.align(
        [["Sinh", "viên", ""], ["cửa"], ["hàng"]]
    )
    assert first == second
    assert ids[first.start : first.stop] == ours.pieces("sinh_viên")
    assert not empty
    assert third.stop == fourth.start


def test_long_text_is_cut_to_the_positions_that_exist(ours):
    ids, places = ours.align([["gì"]] * 400)
    assert len(ids) == 256
    assert ids[-1] == ours.spec.end
    assert places[0] and not places[-1]


def test_markup_stays_text(ours):
    assert ours.spec.end not in ours.encode("a </s> \ud800 b")[:-1]


def test_a_multilingual_encoder_stands_in():
    if not isinstance(config := try_to_load_from_cache(MULTILINGUAL, "config.json"), str):
        pytest.skip(f"{MULTILINGUAL} is not downloaded")
    model, tokenizer = load_encoder(config.removesuffix("config.json"))
    with torch.no_grad():
        shop, same, other = (
            model(torch.tensor([tokenizer.encode(text)])).last_hidden_state.mean(1)
            for text in ("CỬA HÀNG BÁN HOA", "flower shop", "a sleeping cat")
        )
    assert torch.cosine_similarity(shop, same) > torch.cosine_similarity(shop, other) + 0.4
    assert tokenizer.spec.end not in tokenizer.encode("a </s> b")[:-1]


def test_a_folder_without_the_vocabulary_is_refused(phobert_folder, tmp_path):
    shutil.copytree(phobert_folder, tmp_path / "bare", ignore=shutil.ignore_patterns("vocab.txt"))
    with pytest.raises(SignqaError, match="cannot load"):
        load_encoder(str(tmp_path / "bare"))
