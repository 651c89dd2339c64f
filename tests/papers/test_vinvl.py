"""VinVL's loading, export and stage, on a small seeded network."""

import json
import os

import numpy as np
import onnx
import pytest
import torch

from benchmarks.vision_parts.seeded_vinvl import seeded_checkpoint
from export.vinvl.bundle import RESIZING
from export.vinvl.check import check_graphs
from export.vinvl.checkpoint import load_names, load_vinvl
from export.vinvl.model import Sizes, VinVL
from export.vinvl.steps import pool
from featurestore.regions import Regions
from signqa.errors import SignqaError
from signqa.images import decode
from signqa.runtime import Runtime
from signqa.vision.regions import RegionDetector
from signqa.vision.vinvl import DESCRIBER, LABELLER, PROPOSER, best_attributes
from tests.papers.tiny_vinvl import ATTRIBUTES, LABELS, SIZES, export


@pytest.fixture(scope="module")
def model(vinvl):
    return load_vinvl(vinvl.checkpoint).requires_grad_(False)


@pytest.fixture(scope="module")
def photos(sign):
    """Of several shapes, with one that has fewer anchors than VinVL keeps."""
    photo = decode(sign.read_bytes())
    grain = np.random.default_rng(0).integers(0, 40, photo.shape, np.uint8)
    photo = photo // 4 * 3 + grain  # flat colour would give cells the same score
    return [photo, np.rot90(photo)[:, :200], photo[100:109]]


def test_a_batch_gives_the_regions_of_pytorch(vinvl, model, photos):
    detector = RegionDetector(vinvl.bundle)
    assert detector.label_names == ["", *LABELS]
    outputs = model([torch.tensor(RESIZING.apply(photo)) for photo in photos])
    for photo, got, own in zip(photos, detector.extract(photos), outputs, strict=True):
        wanted = detector.spec.arrays([x.numpy() for x in own], *photo.shape[1::-1])
        assert got["features"].shape == (len(wanted["boxes"]), SIZES.widths[-1])
        assert got["labels"].tolist() == wanted["labels"].tolist()
        for name, tolerance in ("boxes", 0.05), ("scores", 1e-4), ("features", 1e-2):
            np.testing.assert_allclose(got[name], wanted[name], atol=tolerance, rtol=1e-3)
        regions, theirs = Regions.from_arrays(got), Regions.from_arrays(wanted)
        assert regions.names == [LABELS[label - 1] for label in got["labels"]]
        assert regions.attributes == [pytest.approx(x, abs=1e-4) for x in theirs.attributes]
        assert set() < set().union(*regions.attributes) <= set(ATTRIBUTES)


def test_the_pytorch_back_end_runs_the_same_graphs(vinvl, photos):
    [got], [wanted] = (
        RegionDetector(vinvl.bundle, Runtime("cpu", "fp32", backend)).extract(photos[2:])
        for backend in ("torch", "onnx")
    )
    for name in "boxes", "labels", "features":
        np.testing.assert_allclose(got[name], wanted[name], atol=0.05)


def test_blank_and_tiny_photos_give_sound_regions_in_any_batch(vinvl, photos):
    blanks = [np.full((*shape, 3), 255, np.uint8) for shape in ((300, 200), (1, 1), (1, 2500))]
    detector, batch = RegionDetector(vinvl.bundle), [*blanks, photos[1]]
    for photo, together in zip(batch, detector.extract(batch), strict=True):
        np.testing.assert_equal(together, detector.extract([photo])[0])
        assert 0 < len(together["boxes"]) <= 100 and np.isfinite(together["features"]).all()
        assert (together["boxes"] <= photo.shape[1::-1] * 2).all() and together["labels"].all()


def test_convolving_before_pooling_changes_no_feature(model, photos):
    propose, describe, _ = model.steps()
    maps, projected, boxes, _ = propose(torch.tensor(photos[0])[None])
    plain = describe.blocks(pool(maps, boxes)).mean((2, 3))
    torch.testing.assert_close(describe(maps, projected, boxes)[0], plain, atol=1e-4, rtol=1e-4)


def test_a_suppressed_box_takes_its_next_label(model):
    label = model.steps()[2]
    label.classify = torch.nn.ZeroPad1d((0, SIZES.labels - SIZES.widths[-1]))  # features as logits
    features = torch.zeros(1, 3, SIZES.widths[-1])
    features[0, :, :3] = torch.tensor([[9, 8, 0], [0, 1, 0.9], [9, 8, 0]]) + 5
    features[0, 0, 0] = 0
    # With their last column and row, the first two share a third of their area; without, a quarter.
    boxes = torch.tensor([[[0.0, 0, 5, 9], [3, 0, 8, 9], [50, 50, 60, 60]]])
    assert label(boxes, features)[0].argmax(-1).tolist() == [[1, 2, 1]]


def test_attributes_are_limited_by_score_and_number():
    names = [str(number) for number in range(20)]
    assert best_attributes(np.array([[0.7, 0.05, 0.1, 0.15]]), names) == [{"3": 0.15, "2": 0.1}]
    assert list(best_attributes(np.linspace(0.06, 0.9, 20)[None], names)[0]) == names[:3:-1]


@pytest.mark.parametrize(
    ("photo", "resized"),
    [((800, 600), (800, 600)), ((1080, 1920), (562, 999)), ((4000, 1003), (1000, 251))],
)
def test_resizing_rounds_the_short_side_first(photo, resized):
    assert RESIZING.size.of(*photo) == resized


def test_sizes_come_from_the_checkpoint_and_default_to_the_published_layout(model):
    assert model.sizes == SIZES
    with torch.device("meta"):
        shapes = {name: tuple(x.shape) for name, x in VinVL(Sizes()).state_dict().items()}
    assert shapes["backbone.body.layer3.35.conv2.weight"] == (1024, 32, 3, 3)
    assert shapes["roi_heads.box.feature_extractor.head.layer4.0.downsample.1.bias"] == (2048,)
    assert shapes["roi_heads.box.predictor.bbox_pred.weight"] == (6380, 2048)
    assert shapes["attribute.predictor.fc_attr.weight"] == (512, 2304)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.makedirs, (self.path,)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rpn.head.conv.bias": None}, "1 weights missing, such as rpn.head.conv.bias"),
        ({"relation.weight": torch.ones(1)}, "unexpected, such as relation.weight"),
        ({"rpn.head.conv.bias": torch.ones(5)}, r"rpn.head.conv.bias \(5, not 12\)"),
        ({"rpn.head.conv.bias": torch.ones(12) / 0}, "infinity, such as rpn.head.conv.bias"),
        ({"backbone.body.layer1.0.conv2.weight": torch.ones(4, 9)}, "layer1.0.conv2.weight"),
        ({"attribute.feature_extractor.head.layer4.1.bn1.bias": torch.ones(12)}, "layer4.1.bn1"),
    ],
)
def test_a_wrong_checkpoint_names_the_keys_that_differ(tmp_path, change, cause):
    weights = seeded_checkpoint(SIZES)["model"] | {f"module.{x}": y for x, y in change.items()}
    torch.save({"model": weights}, tmp_path / "model.pth")
    with pytest.raises(SignqaError, match=cause):
        export("vinvl", tmp_path / "model.pth", "-o", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_other_files_are_refused_in_one_line_and_run_nothing(vinvl, tmp_path):
    torch.save({"model": {"x": Trap(tmp_path / "ran")}}, tmp_path / "trap.pth")
    torch.save({"model": {"pos_embeddings": torch.ones(3)}}, tmp_path / "other.pth")
    torch.save({"epoch": 3}, tmp_path / "none.pth")
    (tmp_path / "cut.pth").write_bytes(vinvl.checkpoint.read_bytes()[:5000])
    for name, cause in {
        "trap": "would run os.makedirs",
        "other": "missing, such as .*; 1 weights unexpected, such as pos_embeddings",
        "none": "no weights under 'model'.*it has epoch",
        "cut": "cut short",
        "absent": "No such file",
    }.items():
        with pytest.raises(SignqaError, match=cause) as caught:
            load_vinvl(tmp_path / f"{name}.pth")
        assert "\n" not in str(caught.value)
    assert not (tmp_path / "ran").exists()


def test_a_training_checkpoint_in_the_old_format_loads(tmp_path):
    saved = seeded_checkpoint(SIZES) | {"iteration": 9, "best": np.float64(0.5)}
    torch.save(saved, tmp_path / "model.pth", _use_new_zipfile_serialization=False)
    assert load_vinvl(tmp_path / "model.pth").sizes == SIZES


def test_names_must_suit_the_checkpoint(vinvl, tmp_path):
    assert load_names(None, SIZES)[0] == ["", "1", "2", "3", "4", "5", "6"]
    with pytest.raises(SignqaError, match="must number 1594 names"):
        load_names(vinvl.labels, Sizes())
    for text, cause in ("{", "not JSON"), (json.dumps([1]), "has no label_to_idx"):
        (tmp_path / "labels.json").write_text(text)
        with pytest.raises(SignqaError, match=cause):
            load_names(tmp_path / "labels.json", SIZES)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("backbone.body.stem.bn1.bias", "differs"),
        ("rpn.head.bbox_pred.bias", "boxes"),
        ("roi_heads.box.feature_extractor.head.layer4.1.bn3.bias", "differs"),
        ("attribute.predictor.attr_score.bias", "scores"),
    ],
)
def test_the_check_finds_a_fault_in_any_graph(vinvl, name, cause):
    stems = PROPOSER, DESCRIBER, LABELLER
    graphs = {stem: onnx.load(vinvl.bundle / f"{stem}.onnx") for stem in stems}
    other = load_vinvl(vinvl.checkpoint)
    other.state_dict()[name][::2] += 0.5
    with pytest.raises(ValueError, match=cause):
        check_graphs(graphs, other)
