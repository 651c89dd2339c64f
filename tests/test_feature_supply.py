"""Models that take more than the text get the right features, or a clear error."""

import numpy as np
import pytest

from signqa import Pipeline
from signqa.batching import run_isolated, unwrap
from signqa.errors import MissingFeatures
from signqa.features import FILE, IF_STORED, NEWEST
from signqa.storing.cached_reader import Stored, Upload
from signqa.vision.encoder import VisionEncoder
from tests.tiny_vision import tiny_vision


@pytest.fixture(scope="module")
def vits(tmp_path_factory):
    return [tiny_vision(tmp_path_factory.mktemp("vit"), seed) for seed in (0, 1)]


def supplied(store, vision, photo, needs):
    with Pipeline(store, vision=vision) as pipeline:
        [found] = pipeline.features_stream([photo], needs)
        return unwrap(found)


def test_features_are_made_once_and_then_need_neither_photo_nor_model(tmp_path, sign, vits):
    needs = {"vit": VisionEncoder(vits[0]).fingerprint}
    made = supplied(tmp_path, vits[0], sign, needs)
    for vision in (None, vits[1]):
        again = supplied(tmp_path, vision, Stored(made.image_id), needs)
        np.testing.assert_equal(again.arrays, made.arrays)


def test_another_models_features_never_stand_in_for_those_trained_on(tmp_path, sign, vits):
    supplied(tmp_path, vits[1], sign, {"vit": None})
    with pytest.raises(MissingFeatures, match="--vision used in training"):
        supplied(tmp_path, vits[1], sign, {"vit": VisionEncoder(vits[0]).fingerprint})


def test_the_newest_stored_features_can_win_over_the_model_at_hand(tmp_path, sign, vits):
    first = supplied(tmp_path, vits[0], sign, {"vit": NEWEST})
    np.testing.assert_equal(supplied(tmp_path, vits[1], sign, {"vit": NEWEST}).arrays, first.arrays)


def test_features_that_are_only_taken_if_stored_are_never_made(tmp_path, sign, vits):
    assert not supplied(tmp_path, vits[0], sign, {"vit": IF_STORED}).arrays
    with pytest.raises(MissingFeatures, match="--vision that makes them"):
        supplied(tmp_path, None, sign, {"vit": NEWEST})


def test_a_photo_with_the_wrong_features_fails_alone():
    def model(widths):
        if 480 in widths:
            raise MissingFeatures("512 wide")
        return widths

    good, bad = run_isolated(model, [512, 480])
    assert good == 512 and isinstance(bad, MissingFeatures)


def test_an_uploads_features_come_from_its_kept_file(tmp_path, sign, vits):
    image_id = supplied(tmp_path, None, Upload(sign.read_bytes()), {}).image_id
    found = supplied(tmp_path, vits[0], Stored(image_id), {"vit": None, FILE: None})
    assert found.arrays["vit"]["tokens"].any() and found.file.startswith(b"\xff\xd8")


def test_a_photo_without_a_file_says_how_to_get_its_features(tmp_path, sign, vits):
    image_id = supplied(tmp_path, None, sign, {}).image_id
    with pytest.raises(MissingFeatures, match="give the photo"):
        supplied(tmp_path, vits[0], Stored(image_id), {"vit": None})


def test_a_photo_that_is_not_to_be_kept_leaves_no_features(tmp_path, sign, vits):
    found = supplied(tmp_path, vits[0], Upload(sign.read_bytes(), keep=False), {"vit": None})
    with Pipeline(tmp_path) as pipeline:
        assert "vit" in found.arrays and pipeline.store.stats().models == {}
