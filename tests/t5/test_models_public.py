"""The public checkpoints load strictly, and compute what their own projects describe."""

import math
import os
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn import functional

from export.t5.checkpoint import Bases, load_checkpoint
from featurestore.regions import Regions
from featurestore.words import Words
from signqa.errors import SignqaError
from signqa.features import Features
from signqa.generating.inputs import stack
from tests.t5.public_files import TABLES, PublicFile
from tests.t5.tiny_models import tiny_tokenizer

RNG = np.random.default_rng(0)
IMAGE, WORD_VECTORS, REGION_VECTORS = (
    torch.tensor(RNG.normal(size=size)).half().float() for size in ((5, 64), (2, 12), (1, 8))
)
# In file order, which is not reading order. The first ends on the photo's very edge.
TEXTS, BOXES = ["AB", "phở"], torch.tensor([[0.75, 0.875, 1, 1], [0.125, 0.0625, 0.5, 0.1875]])
REGION_BOX = torch.tensor([[0.25, 0.5, 0.75, 1]])
PIXELS = np.array([800, 400] * 2)
WORDS = Words(
    800,
    400,
    TEXTS,
    BOXES.numpy() * PIXELS,
    np.ones(2),
    *WORD_VECTORS.numpy().reshape(2, 2, 6).swapaxes(0, 1),
)
REGIONS = Regions(800, 400, ["xe"], REGION_BOX.numpy() * PIXELS, np.ones(1), REGION_VECTORS.numpy())
ARRAYS = {
    "vit": {"tokens": IMAGE.numpy()},
    "words": WORDS.to_arrays(),
    "regions": REGIONS.to_arrays(),
}
QUESTION = "Tên gì?"


def ids(text, length=0):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<c>"])
    own = [number for word in text.split() for number in tokenizer.encode(word).ids]
    return torch.tensor(own + [0] * (length - len(own)))


def linear(file, name, x):
    return functional.linear(x, file.weights[f"{name}.weight"], file.weights[f"{name}.bias"])


def rows(values, owners, end, length):
    """Each token's word's row, then the end mark's, then zeros."""
    own = torch.cat([values[owners], torch.full_like(values[:1], end)])
    return functional.pad(own, (0, 0, 0, length - len(own)))


def prestu(file):
    text = file.t5.shared(ids(f"<pad> {QUESTION} </s> AB phở </s>", 130))
    return torch.cat([linear(file, "visual_projector", IMAGE), text]), None


def latr(file):
    layout = 1000 * torch.cat([BOXES, BOXES[:, 2:] - BOXES[:, :2]], 1)
    layout, read = (
        rows(layout, [0, 0, 0, 1], 1000, 100).long(),
        file.t5.shared(ids("AB phở </s>", 100)),
    )
    for number, name in enumerate(TABLES):
        read = read + file.weights[f"spatial_feat_extractor.{name}.weight"][layout[:, number]]
    asked = file.t5.shared(ids(f"<pad> {QUESTION} </s>", 30))
    return torch.cat([linear(file, "visual_projector", IMAGE), read, asked]), None


def sal(file):
    def placed(name, text, owners, vectors, boxes, length):
        weight = file.weights[f"{name}_feature_layer_norm.weight"]
        parts = [
            linear(file, f"{name}_feature_projector", rows(vectors, owners, 0, length)),
            linear(file, f"{name}_bbox_projector", rows(boxes, owners, 0.9999, length)),
        ]
        normed = [functional.rms_norm(part, [32], weight, 1e-6) for part in parts]
        return file.t5.shared(ids(text, length)) + sum(normed)

    owners = [0, 0, 0, 0, 1, 1]
    read = placed("ocr", "AB <c> phở <c> </s>", owners, WORD_VECTORS, BOXES, 100)
    seen = placed("obj", "xe </s>", [0], REGION_VECTORS, REGION_BOX, 50)
    attention = file.t5.encoder.block[0].layer[0].SelfAttention
    along, around = (
        file.weights[f"rel2Dbias.{x}.relative_attention_bias.weight"] for x in ("Relative1D", "SCP")
    )
    attention.relative_attention_bias.weight.data = along
    bias = attention.compute_bias(180, 180).clone()
    cells = (11 * rows(BOXES, owners, 0.9999, 100).view(100, 2, 2).mean(1)).long().tolist()
    buckets = [bucket(int(5 * math.dist(a, b))) for a, b in product(cells, cells)]
    bias[0, :, 30:130, 30:130] += around[buckets].T.view(4, 100, 100)
    attention.compute_bias = lambda *_, **__: bias
    return torch.cat([file.t5.shared(ids(f"<pad> {QUESTION} </s>", 30)), read, seen]), None


def bucket(d):
    if d < 8:
        return d and 16 + d
    return 16 + min(15, 8 + int(8 * math.log(d / 8) / math.log(12.5)))


def blip2(file):
    states = file.qformer(
        file.weights["embedding.query_tokens"],
        encoder_hidden_states=linear(file, "embedding.vision_projection", IMAGE[None]),
    ).last_hidden_state[0]
    text = torch.cat([ids("tên gì </s>", 40), ids("phở AB </s>", 32)])
    embeds = [linear(file, "embedding.language_projection", states), file.t5.shared(text)]
    return torch.cat(embeds), torch.cat([torch.ones(5), text > 0])[None]


@pytest.mark.parametrize("described", [prestu, latr, sal, blip2])
@torch.no_grad()
def test_a_public_checkpoint_computes_what_its_project_does(described, tmp_path):
    file = PublicFile(tmp_path, described.__name__)
    trained = load_checkpoint(str(file.path), file.kind, file.bases)
    arrays = stack([trained.inputs.build(Features(800, 400, (), ARRAYS), QUESTION)])
    embeds, mask = described(file)
    states, _ = trained.model.encode(**{name: torch.tensor(x) for name, x in arrays.items()})
    wanted = file.t5.encoder(inputs_embeds=embeds[None], attention_mask=mask).last_hidden_state
    torch.testing.assert_close(states, wanted, atol=1e-4, rtol=1e-4)
    answer = file.t5.generate(inputs_embeds=embeds[None], attention_mask=mask, max_new_tokens=5)
    assert torch.equal(trained.model.generate(arrays, max_new_tokens=5), answer)
    if file.kind != "sal":
        pixels = torch.randn(1, 3, 32, 32)
        torch.testing.assert_close(trained.vit.model(pixels)[0], file.vit(pixels)[0])


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("backbone.encoder.final_layer_norm.weight", None, "missing"),
        ("spatial_feat_extractor.depth_emb.weight", torch.ones(2), "unexpected"),
        ("visual_projector.bias", torch.ones(2), "wrong shape"),
        ("vit.layernorm.bias", None, "missing"),
    ],
)
def test_a_weight_that_differs_is_named(name, value, fault, tmp_path):
    file = PublicFile(tmp_path, "latr")
    file.weights[name] = value
    file.save()
    with pytest.raises(SignqaError, match=f"{fault}, such as {name.removeprefix('vit.')}"):
        load_checkpoint(str(file.path), "latr", file.bases)


def test_a_wrong_kind_a_wrong_base_and_code_are_refused(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = PublicFile(tmp_path, "latr")
    for kind, bases, cause in [
        ("prestu", file.bases, "unexpected, such as spatial_feat_extractor"),
        ("sal", file.bases, "not a sal checkpoint"),
        ("latr", Bases(str(tmp_path / "vit")), "not a t5 model"),
    ]:
        with pytest.raises(SignqaError, match=cause):
            load_checkpoint(str(file.path), kind, bases)
    file.save(more=Code())
    with pytest.raises(SignqaError, match="no code"):
        load_checkpoint(str(file.path), "latr", file.bases)
    assert not (tmp_path / "ran").exists()
