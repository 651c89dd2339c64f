"""The ViT and region stages, and their exports, on tiny seeded models."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
import transformers as hf
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers.image_transforms import get_size_with_aspect_ratio
from typer.testing import CliRunner

from export import vision_bundle
from export.command import app
from export.detr import detr_outputs, load_detr
from export.parity import relative_error
from export.vision_check import check_graph
from export.vit import load_vit, vit_outputs
from featurestore.regions import Regions
from signqa.bundle import GRAPH, Bundle, write_bundle
from signqa.errors import BadBundle, SignqaError
from signqa.images import decode
from signqa.runtime import Runtime
from signqa.vision.encoder import VisionEncoder
from signqa.vision.regions import RegionDetector
from signqa.vision.resizing import Fit
from signqa.vision.stage import SPEC
from tests.tiny_vision import tiny_regions, tiny_vision
from tests.tiny_vit import exported_vit

LABELS = ["sign", "door", "motorcycle", "person", "tree"]


def export(kind, source, output, *more):
    CliRunner().invoke(app, [kind, str(source), "-o", str(output), *more], catch_exceptions=False)
    return output


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def small_detr(backbone):
    sizes = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    config = hf.DetrConfig(
        backbone_config=backbone,
        d_model=16,
        num_queries=20,
        id2label=dict(enumerate(LABELS)),
        init_std=0.3,  # with less, every query gives nearly the same answer
        **{f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()},
    )
    torch.manual_seed(0)
    return hf.DetrForObjectDetection(config).eval()


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """Tiny models only lose by threads, and badly so on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def photos(sign):
    photo = decode(sign.read_bytes())
    return [photo, photo[::-1], np.rot90(photo), photo[100:130, 200:237], photo[:60]]


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return exported_vit(tmp_path_factory).checkpoint


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detr")
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    small_detr(hf.ResNetConfig(layer_type="basic", **sizes)).save_pretrained(folder)
    hf.DetrImageProcessorPil(size={"shortest_edge": 48, "longest_edge": 80}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def bundles(detr, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return {"vit": exported_vit(tmp_path_factory).bundle, "detr": export("detr", detr, folder)}


@torch.no_grad()
def test_tokens_are_those_of_transformers(vit, bundles, photos):
    model = hf.ViTForImageClassification.from_pretrained(vit).vit
    processor = hf.ViTImageProcessorPil.from_pretrained(vit)
    for photo, got in zip(photos, VisionEncoder(bundles["vit"]).extract(photos), strict=True):
        wanted = model(**processor(Image.fromarray(photo), return_tensors="pt")).last_hidden_state
        assert got["tokens"].dtype == np.float16
        np.testing.assert_allclose(got["tokens"], wanted[0], rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_regions_are_those_of_transformers(detr, bundles, photos):
    model = hf.DetrForObjectDetection.from_pretrained(detr)
    processor = hf.DetrImageProcessorPil.from_pretrained(detr)
    detector = RegionDetector(bundles["detr"])
    assert detector.label_names == LABELS
    for photo, got in zip(photos, detector.extract(photos), strict=True):
        height, width = photo.shape[:2]
        outputs = model(**processor(Image.fromarray(photo), return_tensors="pt"))
        [wanted] = processor.post_process_object_detection(outputs, 0, [(height, width)])
        kept = wanted["scores"].argsort(descending=True)[: max(10, sum(wanted["scores"] >= 0.2))]
        boxes = wanted["boxes"][kept].numpy().clip(0, [width, height] * 2)
        assert got["size"].tolist() == [width, height]
        assert got["labels"].tolist() == wanted["labels"][kept].tolist()
        assert Regions.from_arrays(got).names == [LABELS[label] for label in got["labels"]]
        np.testing.assert_allclose(got["scores"], wanted["scores"][kept], atol=1e-4)
        np.testing.assert_allclose(got["boxes"], boxes, atol=0.1)
        np.testing.assert_allclose(got["features"], outputs.last_hidden_state[0, kept], atol=3e-3)


@torch.no_grad()
def test_hidden_states_are_stored_in_every_precision(tmp_path, photos):
    sizes = {"hidden_size": 128, "intermediate_size": 128, "image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    config = hf.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    model, processor = hf.ViTModel(config).eval(), hf.ViTImageProcessorPil(size=32)
    model.save_pretrained(tmp_path / "vit")
    processor.save_pretrained(tmp_path / "vit")
    bundle = export("vit", tmp_path / "vit", tmp_path / "bundle", "--layers", "1,0")
    pixels = processor(list(map(Image.fromarray, photos)), return_tensors="pt")
    found = model(**pixels, output_hidden_states=True)
    states = found.last_hidden_state, *found.hidden_states
    stages = {x: VisionEncoder(bundle, Runtime("cpu", x)) for x in ("auto", "fp32", "fp16", "int8")}
    got = {precision: stage.extract(photos) for precision, stage in stages.items()}
    for precision, tolerance in ("fp32", 1e-3), ("fp16", 1e-2), ("int8", 5e-2):
        for name, wanted in zip(("tokens", "layer0", "layer1"), states, strict=True):
            own = np.array([arrays[name] for arrays in got[precision]])
            assert relative_error(own, wanted.numpy()) < tolerance
    np.testing.assert_equal(got["auto"], got["fp32"])
    assert len({got[x][0]["tokens"].tobytes() for x in ("fp32", "fp16", "int8")}) == 3
    assert len({stage.fingerprint for stage in stages.values()}) == 1


def test_unused_settings_stay_out_of_the_spec(bundles):
    # Stores hold features under fingerprints of exactly this.
    assert json.loads((bundles["vit"] / SPEC).read_text()).keys() == {"resizing"}


@pytest.mark.parametrize(("layers", "cause"), [("3", "no layer 3"), ("0,-1", "whole numbers")])
def test_a_layer_that_is_not_there_is_refused(vit, tmp_path, layers, cause):
    with pytest.raises(SignqaError, match=cause):
        export("vit", vit, tmp_path, "--layers", layers)


@pytest.mark.parametrize(("kind", "stage_type"), [("vit", VisionEncoder), ("detr", RegionDetector)])
def test_results_depend_on_neither_batch_mates_nor_threads(bundles, photos, kind, stage_type):
    slivers = [np.full((*shape, 3), 200, np.uint8) for shape in ((1, 1), (1, 900), (900, 2))]
    stage, batch = stage_type(bundles[kind]), photos + slivers
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(stage.extract, [batch] * 3))
    for photo, *together in zip(batch, *runs, strict=True):
        [alone] = stage.extract([photo])
        assert all(np.isfinite(array).all() for array in alone.values())
        np.testing.assert_equal(together, [alone] * 3)
    assert stage.extract([]) == []


@given(st.integers(20, 9000), st.integers(20, 9000))
@example(1334, 750)
@example(800, 800)
def test_fitting_rounds_as_transformers_does(width, height):
    wanted = get_size_with_aspect_ratio((height, width), 800, 1333)[::-1]
    assert Fit(short_side=800, long_side=1333).of(width, height) == wanted


def test_the_best_regions_are_kept_within_limits(tmp_path, photos):
    detector = RegionDetector(tiny_regions(tmp_path))

    def scores(**rule):
        detector.spec = detector.spec.model_copy(update=rule)
        return detector.extract(photos[:1])[0]["scores"].tolist()

    every = scores(min_score=0)
    assert every == sorted(every, reverse=True) and len(every) == 16
    assert scores(min_score=2) == every[:10]
    assert scores(min_score=every[4], min_regions=2) == every[:5]
    assert scores(max_regions=3) == every[:3]


def test_the_fingerprint_needs_no_graph_but_loading_checks_it(tmp_path):
    folder = tiny_vision(tmp_path / "a")
    fingerprint = VisionEncoder(folder).fingerprint
    assert fingerprint != VisionEncoder(tiny_vision(tmp_path / "b", seed=1)).fingerprint
    shutil.copy(tmp_path / "b" / GRAPH, folder)
    stage = VisionEncoder(folder)
    assert stage.fingerprint == fingerprint
    with pytest.raises(BadBundle, match="does not match"):
        stage.warm_up()


def test_the_fingerprint_follows_the_source_and_the_spec_but_not_the_graph(tmp_path):
    def fingerprint(graph, spec, source):
        write_bundle(tmp_path, "vision", {GRAPH: graph, SPEC: spec}, {}, source)
        return Bundle("vision", tmp_path).fingerprint({})

    first = fingerprint(b"fp32", b"224", "a")
    assert first == fingerprint(b"int8", b"224", "a")
    assert first not in (fingerprint(b"fp32", b"384", "a"), fingerprint(b"fp32", b"224", "b"))


def test_the_source_follows_weights_and_settings_but_not_the_folder(vit, bundles, tmp_path):
    folder = shutil.copytree(vit, tmp_path / "copy")
    checkpoint = load_vit(str(folder))
    digests = [checkpoint.digest()]
    assert digests[0] == Bundle("vision", bundles["vit"]).manifest.source
    checkpoint.processor.image_mean = (0.4, 0.5, 0.5)
    digests.append(checkpoint.digest())
    checkpoint.model.config.hidden_act = "relu"
    digests.append(checkpoint.digest())
    checkpoint.model.layernorm.bias.data[0] += 1
    assert len({*digests, checkpoint.digest()}) == 4


def test_a_missing_or_wrong_bundle_is_explained(tmp_path):
    with pytest.raises(BadBundle, match=r"signqa export vit google/.* --vision DIR"):
        VisionEncoder()
    with pytest.raises(BadBundle, match=r"signqa export detr facebook/.* --regions DIR"):
        RegionDetector()
    with pytest.raises(BadBundle, match="role vision, not regions"):
        RegionDetector(tiny_vision(tmp_path))
    write_bundle(tmp_path, "vision", {SPEC: b"{}"}, {})
    with pytest.raises(BadBundle, match="resizing: Field required"):
        VisionEncoder(tmp_path)


def test_running_a_stage_imports_no_pytorch(bundles):
    script = (
        "import sys, pathlib, numpy, export.command, signqa.vision.encoder;"
        "from signqa.vision.regions import RegionDetector;"
        "RegionDetector(pathlib.Path(sys.argv[1])).extract([numpy.zeros((9, 9, 3), 'uint8')]);"
        "sys.exit(' '.join({'torch', 'transformers', 'onnx'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", script, bundles["detr"]], check=True, timeout=120)


def test_a_graph_that_fails_its_check_leaves_nothing(vit, bundles, tmp_path, monkeypatch):
    folder = shutil.copytree(vit, tmp_path / "source")
    edit(folder / "preprocessor_config.json", image_mean=[0.5, 0.5, 0.45])
    # The graph of the unchanged checkpoint stands in for a faulty trace.
    monkeypatch.setattr(vision_bundle, "to_onnx", lambda *_: onnx.load(bundles["vit"] / GRAPH))
    with pytest.raises(SignqaError, match="differs from PyTorch"):
        export("vit", folder, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(("axis", "size"), [(0, 1), (0, 2), (1, 128), (2, 160)])
def test_the_check_finds_a_frozen_axis(detr, bundles, axis, size):
    graph = onnx.load(bundles["detr"] / GRAPH)
    graph.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = size
    resizing = RegionDetector(bundles["detr"]).spec.resizing
    with pytest.raises(SignqaError):
        check_graph(graph, resizing, load_detr(str(detr)), detr_outputs)


def test_the_check_finds_other_resizing(vit, bundles):
    resizing = VisionEncoder(bundles["vit"]).spec.resizing
    resizing.filter = Image.Resampling.BILINEAR
    with pytest.raises(SignqaError, match="differs from PyTorch"):
        check_graph(onnx.load(bundles["vit"] / GRAPH), resizing, load_vit(str(vit)), vit_outputs)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.json", {"model_type": "bert"}, "is a bert model, not a vit"),
        ("config.json", {"num_hidden_layers": 3}, "weights missing, such as layers.2"),
        ("config.json", {"num_hidden_layers": 1}, "weights unexpected"),
        ("config.json", {"intermediate_size": 8}, "of the wrong shape"),
        ("config.json", b"{", "cannot load"),
        ("model.safetensors", b"cut short", "cannot load"),
        ("preprocessor_config.json", None, "preprocessor_config.json"),
        ("preprocessor_config.json", {"size": 64}, "takes 32x32 pixels"),
        ("preprocessor_config.json", {"do_center_crop": True}, "without cropping"),
    ],
)
def test_a_bad_checkpoint_is_refused_in_one_line(vit, tmp_path, name, change, cause):
    path = shutil.copytree(vit, tmp_path / "source") / name
    if isinstance(change, dict):
        edit(path, **change)
    elif change:
        path.write_bytes(change)
    else:
        path.unlink()
    with pytest.raises(SignqaError, match=cause) as caught:
        export("vit", path.parent, tmp_path / "bundle")
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "bundle").exists()


def test_bad_paths_are_refused_and_nothing_is_overwritten(vit, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for source, output, cause in [
        (vit, tmp_path, "not empty"),
        (vit, tmp_path / "notes.txt" / "bundle", "notes.txt is not a folder"),
        (tmp_path / "absent", tmp_path / "bundle", "absent: it is not a folder"),
    ]:
        with pytest.raises(SignqaError, match=cause):
            export("vit", source, output)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_published_layout_loads_without_timm(detr, tmp_path):
    def as_timm(name):
        name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name)
        name = name.replace("embedder.embedder", "layer.0").replace("shortcut.", "downsample.")
        name = re.sub(r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}", name)
        name = re.sub(r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}", name)
        return name.replace("convolution", "0").replace("normalization", "1")

    model = small_detr(hf.ResNetConfig())
    for number, weights in enumerate(model.state_dict().values()):
        weights.fill_(number)
    model.save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    renamed = {as_timm(name): weights.clone() for name, weights in load_file(file).items()}
    assert "model.backbone.conv_encoder.model.layer4.0.downsample.1.bias" in renamed
    save_file(renamed, file)
    shutil.copy(detr / "preprocessor_config.json", tmp_path)
    edit(tmp_path / "config.json", backbone_config=None, backbone="resnet50")
    loaded = load_detr(str(tmp_path)).model.state_dict()
    assert all(torch.equal(loaded[name], weights) for name, weights in model.state_dict().items())
    edit(tmp_path / "config.json", dilation=True)
    with pytest.raises(SignqaError, match="a dilated resnet50"):
        load_detr(str(tmp_path))
