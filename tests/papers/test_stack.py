"""The papers' whole stack on small configurations: export, precompute, serve, answer."""

import shutil
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from export.swintextspotter.eager import spot_eagerly
from export.vinvl.checkpoint import load_vinvl
from export.vit import load_vit
from signqa import Pipeline
from signqa.features import Features
from signqa.generating.inputs import stack
from signqa.images import decode
from signqa.vision.regions import RegionDetector
from tests.papers import feature_files, tiny_spotter, tiny_vinvl
from tests.papers.tiny_vinvl import export
from tests.serving.harness import Server, in_base64
from tests.t5.tiny_models import tiny_trained
from tests.tiny_vit import exported_vit

QUESTIONS = "quán tên gì", "biển màu gì"
WIDTHS = {
    "vit": 16,
    "words": 2 * tiny_spotter.SIZES.width,
    "regions": tiny_vinvl.SIZES.widths[-1],
}


@torch.no_grad()
def pytorch_features(photo, spotter, vit, vinvl):
    [(reading, words)] = spot_eagerly(spotter.model, spotter.spec, [photo])
    encoder, spec = load_vit(str(vit.checkpoint)), RegionDetector(vinvl.bundle).spec
    pixels = encoder.processor(Image.fromarray(photo), return_tensors="pt").pixel_values
    [found] = load_vinvl(vinvl.checkpoint)([torch.tensor(spec.resizing.apply(photo))])
    arrays = {
        "words": words.to_arrays(),
        "vit": {"tokens": encoder.model(pixels).last_hidden_state[0].half().numpy()},
        "regions": spec.arrays([x.numpy() for x in found], reading.width, reading.height),
    }
    return Features(reading.width, reading.height, reading.lines, arrays)


def pytorch_answer(trained, features, question):
    arrays = stack([trained.inputs.build(features, question)])
    ids = trained.model.generate({name: torch.tensor(array) for name, array in arrays.items()})
    return trained.inputs.decode(ids[0].tolist())


def attentive(kind):
    """A new T5 all but ignores its input, and would answer alike whatever the features."""
    trained = tiny_trained(kind, widths=WIDTHS)
    for name, weights in trained.model.named_parameters():
        if name.endswith(("EncDecAttention.q.weight", "EncDecAttention.o.weight")):
            weights.data *= 6
    return trained


def test_the_server_gives_the_answers_of_pytorch(
    spotter, vinvl, sign, cli, tmp_path, tmp_path_factory
):
    vit, corpus = exported_vit(tmp_path_factory), tmp_path / "photos"
    models = {kind: attentive(kind) for kind in ("sal", "latr")}
    for kind, trained in models.items():
        trained.save(tmp_path / f"{kind}-trained")
        export(kind, tmp_path / f"{kind}-trained", "--precision", "fp32", "-o", tmp_path / kind)
    # Flat colour would give VinVL's cells the same score.
    pixels = decode(sign.read_bytes())
    pixels = pixels // 8 * 7 + np.random.default_rng(0).integers(0, 24, pixels.shape, np.uint8)
    photos = {"stored": pixels, "new": pixels[20:-30, 60:]}
    corpus.mkdir()
    Image.fromarray(photos["stored"]).save(corpus / "stored.png")
    Image.fromarray(photos["new"]).save(tmp_path / "new.png")

    bundles = "--reader", spotter.bundle, "--vision", vit.bundle, "--regions", vinvl.bundle
    done = cli("precompute", corpus, "--features", "ocr,words,vit,regions", *bundles)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(corpus)  # so that only the store can answer
    content = feature_files.words(WIDTHS["words"] // 2) | feature_files.regions(WIDTHS["regions"])
    assert cli("store", "import", feature_files.save(tmp_path / "42.npy", content)).returncode == 0

    features = {name: pytorch_features(x, spotter, vit, vinvl) for name, x in photos.items()}
    with Pipeline(tmp_path / "store") as pipeline:
        [imported] = pipeline.features_stream(["42"], models["sal"].needs)
    sent = {
        "stored": {"image_id": "stored.png"},
        "new": {"image": in_base64((tmp_path / "new.png").read_bytes())},
    }
    answerers = "--answerer", "sal", "--model", "latr=latr"
    with Server(tmp_path, "--split", *bundles, *answerers) as server:
        for (kind, trained), model in zip(models.items(), ("signqa", "latr"), strict=True):
            for name, own in features.items():
                wanted = [pytorch_answer(trained, own, question) for question in QUESTIONS]
                replies = [server.ask(x, model=model, **sent[name]).json() for x in QUESTIONS]
                assert [reply.get("answer") for reply in replies] == wanted, (kind, replies)
                assert replies[0]["cached"] == (name == "stored" or kind == "latr")
        reply = server.ask(QUESTIONS[0], image_id="000000000042.jpg").json()
        assert reply["answer"] == pytorch_answer(models["sal"], imported.features, QUESTIONS[0])

    # The answers do depend on each model's features.
    own = features["stored"]
    for kind, role, key in (
        ("sal", "words", "rec_features"),
        ("sal", "regions", "features"),
        ("latr", "vit", "tokens"),
    ):
        other = replace(
            own, arrays=own.arrays | {role: own.arrays[role] | {key: -own.arrays[role][key]}}
        )
        answers = ([pytorch_answer(models[kind], x, q) for q in QUESTIONS] for x in (own, other))
        assert next(answers) != next(answers), role
