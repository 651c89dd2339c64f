"""A small SwinTextSpotter in the authors' file, and its bundle."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.vision_parts.seeded_spotter import fit_scores, seeded_spotter
from export.swintextspotter.sizes import Sizes
from signqa.images import decode
from signqa.spotting.spec import SpotterSpec
from tests.papers.tiny_vinvl import export

SIZES = Sizes(
    embedding=8,
    depths=(2, 1, 1, 1),
    swin_heads=(1, 2, 2, 4),
    width=16,
    proposals=60,
    stages=2,
    dynamic=4,
    feed_forward=24,
    tower_layers=1,
    mask_code=6,
    encoder_layers=1,
    encoder_feed_forward=20,
    focal_blocks=1,
    focal_heads=2,
    state=24,
)
SPEC = SpotterSpec(short_side=300, long_side=500)
BLANK = np.full((300, 400, 3), 255, np.uint8)
WORDS = 10  # proposals that pass in the example sign


@pytest.fixture(scope="session")
def spotter(tmp_path_factory, sign):
    """`model` is in PyTorch: `spot_eagerly(model, spec, images)` gives what `bundle` should."""
    folder = tmp_path_factory.mktemp("spotter")
    model = seeded_spotter(SIZES)
    fit_scores(model, SPEC, decode(sign.read_bytes()), WORDS, BLANK)
    checkpoint, bundle = folder / "model.pth", folder / "bundle"
    torch.save({"model": model.state_dict(), "iteration": 9999}, checkpoint)
    sides = "--short-side", SPEC.short_side, "--long-side", SPEC.long_side
    export("swintextspotter", checkpoint, *sides, "-o", bundle)
    return SimpleNamespace(checkpoint=checkpoint, bundle=bundle, model=model, spec=SPEC)
