"""SwinTextSpotter's loading, export and reader, on a small seeded network."""

import hashlib
import json
import os
import shutil

import numpy as np
import pytest
import torch

from export.detection_ops import roi_align
from export.parity import relative_error
from export.swintextspotter import bundle
from export.swintextspotter.eager import eager_networks, spot_eagerly
from export.swintextspotter.model import SwinTextSpotter, load_spotter
from export.swintextspotter.pooling import as_table, pool
from export.swintextspotter.sizes import Sizes
from featurestore.records import WORDS
from featurestore.words import Words
from signqa import Pipeline
from signqa.errors import BadBundle, SignqaError
from signqa.images import decode
from signqa.runtime import Runtime
from signqa.spotting.finding import detector_feed, find_words, recogniser_feed, select
from signqa.spotting.spec import DETECTOR, RECOGNISER, SPEC, SpotterSpec
from signqa.spotting.spotter import Spotter
from tests.papers.tiny_spotter import BLANK, SIZES
from tests.papers.tiny_vinvl import export


@pytest.fixture(scope="module")
def reader(spotter):
    return Spotter(spotter.bundle)


@pytest.fixture(scope="module")
def photo(sign):
    return decode(sign.read_bytes())


def assert_same_words(got, wanted):
    assert got.texts == wanted.texts
    for name in "boxes", "scores", "det_features", "rec_features":
        assert not got.texts or relative_error(getattr(got, name), getattr(wanted, name)) < 1e-3


def test_a_batch_of_several_sizes_gives_the_words_of_pytorch(spotter, reader, photo):
    batch = [photo, np.rot90(photo), photo[200:400], BLANK]
    got, wanted = reader.spot(batch), spot_eagerly(spotter.model, spotter.spec, batch)
    for (reading, words), (their_reading, their_words) in zip(got, wanted, strict=True):
        assert_same_words(words, their_words)
        assert [x.text for x in reading.lines] == [x.text for x in their_reading.lines]
        assert words.texts == " ".join(line.text for line in reading.lines).split()
    assert all(len(set(words.texts)) > 1 for _, words in got[:3])


def test_results_do_not_depend_on_batch_mates(reader, photo):
    batch = [photo[:1, :1], photo, photo[:1], photo[:, :3]]
    for image, together in zip(batch, reader.read_words(batch), strict=True):
        np.testing.assert_equal(together, reader.read_words([image])[0])


def test_a_photo_with_nothing_in_it(reader):
    [(reading, arrays)] = reader.read_words([BLANK])
    assert (reading.width, reading.height, reading.lines) == (400, 300, ())
    words = Words.from_arrays(arrays)
    assert words.texts == [] and words.boxes.shape == (0, 4)
    assert words.det_features.shape == words.rec_features.shape == (0, SIZES.width)


def test_the_torch_back_end_runs_the_bundle(spotter, reader, photo):
    other = Spotter(spotter.bundle, Runtime("cpu", "fp32", "torch"))
    assert_same_words(other.spot([photo])[0][1], reader.spot([photo])[0][1])


def test_dropping_low_scores_early_changes_no_word(spotter, photo):
    networks = eager_networks(spotter.model)
    few = find_words(networks, spotter.spec, photo)
    every = find_words(networks, spotter.spec.model_copy(update={"min_score": 0}), photo)
    assert 0 < len(few.texts) < len(every.texts)
    assert_same_words(few, every.take(np.flatnonzero(every.scores >= 0.5).tolist()))

    # Dropping them any earlier would: the words attend to them.
    feed = detector_feed(spotter.spec, photo)
    found = networks[DETECTOR](feed)
    _, proposals = select(found["scores"])
    right, early = (
        networks[RECOGNISER](recogniser_feed(feed, found, own, [0]))["features"]
        for own in (proposals, proposals[:10])
    )
    assert relative_error(early, right) > 1e-4


def test_the_command_stores_words_and_answers_from_them(spotter, reader, cli, sign, tmp_path):
    done = cli("ask", sign, "Tên quán là gì?", "--json", "--reader", spotter.bundle)
    assert done.returncode == 0, done.stderr
    [(reading, arrays)] = reader.read_words([decode(sign.read_bytes())])
    image_id = json.loads(done.stdout)["image_id"]
    with Pipeline(tmp_path / "store", spotter.bundle) as pipeline:
        # By id, so neither can be made again.
        [stored] = pipeline.features_stream([image_id], {WORDS: reader.words_fingerprint})
    assert stored.lines == reading.lines
    np.testing.assert_equal(dict(stored.arrays[WORDS]), arrays)
    words = Words.from_arrays(stored.arrays[WORDS])
    for polygon, box in zip(words.polygons, words.boxes, strict=True):
        assert len(polygon) > 2 and (polygon > box[:2] - 1).all() and (polygon < box[2:] + 1).all()


def test_a_crop_is_one_line(spotter, reader, photo):
    cropping = Spotter(spotter.bundle, crop=True)
    [line], lines = cropping.read([photo])[0].lines, reader.read([photo])[0].lines
    assert sorted(line.text.split()) == sorted(" ".join(x.text for x in lines).split())
    assert len({reader.fingerprint, reader.words_fingerprint, cropping.fingerprint}) == 3


def test_a_changed_bundle_is_refused(spotter, tmp_path):
    shutil.copytree(spotter.bundle, tmp_path / "copy")
    (tmp_path / "copy" / SPEC).write_text(SpotterSpec(min_score=0.1).model_dump_json())
    with pytest.raises(BadBundle, match="damaged or changed"):
        Spotter(tmp_path / "copy")


@pytest.mark.parametrize(
    ("photo_size", "seen"),
    [((1600, 900), (1778, 1000)), ((3000, 4000), (1000, 1333)), ((5000, 1), (1824, 1))],
)
def test_photos_are_resized_as_published(photo_size, seen):
    assert SpotterSpec().seen_size(*photo_size) == seen


def test_pooling_is_roi_align_on_each_boxs_level():
    torch.manual_seed(0)
    maps = [torch.randn(1, 3, 160 >> level, 176 >> level) for level in range(4)]
    corners = torch.rand(200, 2) * 800 - 100  # some boxes leave the photo
    boxes = torch.cat([corners, corners + torch.rand(200, 2) * 700], 1)
    sides = (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()
    levels = (2 + torch.log2(sides / 224)).floor().clamp(0, 3).long()
    on_each = [
        roi_align(own, boxes[None], 7, 1 / (4 << level), samples=2, aligned=True)[0]
        for level, own in enumerate(maps)
    ]
    wanted = torch.stack(on_each)[levels, range(200)].flatten(2).transpose(1, 2)
    got = pool(as_table(maps), torch.tensor([690.0, 640.0]), boxes, 7)
    assert set(levels.tolist()) == {0, 1, 2, 3}
    torch.testing.assert_close(got, wanted, atol=1e-3, rtol=0)


def test_the_weights_have_the_names_and_shapes_of_the_original():
    with torch.device("meta"):
        layout = {name: x.shape for name, x in SwinTextSpotter(Sizes()).state_dict().items()}
    digest = hashlib.sha256(json.dumps(layout, sort_keys=True).encode()).hexdigest()
    # Taken from the state dict that the authors' code saves, less the weights that it never uses.
    assert (len(layout), digest[:16]) == (812, "5c752be1ffaff601")


def saved(spotter, path, changes):
    weights = {k: v for k, v in (spotter.model.state_dict() | changes).items() if v is not None}
    torch.save({"model": weights}, path)
    return path


def test_sizes_come_from_the_checkpoint(spotter, tmp_path):
    unused = {
        "head.rec_stage.encoder_layer.linear1.bias": torch.zeros(20),
        "head.rec_stage.TLSAM.0.attn.relative_position_index_0": torch.zeros(49, 9).long(),
        "backbone.bottom_up.layers.0.blocks.1.attn.relative_position_index": torch.zeros(49, 49),
    }
    assert load_spotter(saved(spotter, tmp_path / "model.pth", unused)).sizes == SIZES


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("head.cnn.0.bias", None, "missing"),
        ("pos_embeddings.weight", None, "missing"),
        ("backbone.bottom_up.stem.conv1.weight", torch.zeros(3), "unexpected"),
        ("head.rec_stage.seq_decoder.seq_decoder.out.bias", torch.zeros(5463), "the wrong shape"),
        ("mask_encoding.means", torch.full((784,), torch.nan), "NaN"),
    ],
)
def test_a_wrong_checkpoint_names_its_keys(spotter, tmp_path, name, value, fault):
    path = saved(spotter, tmp_path / "wrong.pth", {name: value})
    with pytest.raises(SignqaError, match=f"{fault}.*{name}"):
        export("swintextspotter", path, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_model_is_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "linear.pth")
    with pytest.raises(SignqaError, match=r"missing, such as backbone.*unexpected, such as bias"):
        load_spotter(tmp_path / "linear.pth")


def test_a_checkpoint_cannot_run_code(spotter, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = saved(spotter, tmp_path / "model.pth", {"iteration": Payload()})
    with pytest.raises(SignqaError, match=r"would run \w+\.mkdir"):
        export("swintextspotter", path, "-o", tmp_path / "out")
    assert [x.name for x in tmp_path.iterdir()] == ["model.pth"]


@pytest.mark.parametrize(
    "name",
    ["mask_encoding.means", "head.cnn.1.bias", "head.rec_stage.seq_decoder.seq_decoder.out.bias"],
)
def test_nothing_is_written_if_a_graph_differs(spotter, tmp_path, monkeypatch, name):
    def exported_before(model, call):
        return (spotter.bundle / f"{call.graph}.onnx").read_bytes()

    monkeypatch.setattr(bundle, "_traced", exported_before)
    path = saved(spotter, tmp_path / "other.pth", {name: spotter.model.state_dict()[name] + 0.1})
    with pytest.raises(SignqaError, match="failed its check: it differs from PyTorch"):
        export("swintextspotter", path, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
