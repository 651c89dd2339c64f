"""SwinTextSpotter at the VinText configuration with seeded random weights, for `benchmarks.vision`.

Both sides run the same code around the networks, so they read the same words in the same steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.vision import Side
from featurestore.records import Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.runtime import CPU
from signqa.spotting.spec import SpotterSpec
from signqa.spotting.spotter import Spotter

NAME = "SwinTextSpotter"
PHOTOS = 2
WORDS = 25  # proposals that pass in the first photo


def export(folder: Path, photos: Sequence[Array]) -> None:
    import torch

    from benchmarks.seeded_spotter import fit_scores, seeded_spotter
    from export.swintextspotter.command import swintextspotter
    from export.swintextspotter.sizes import Sizes

    model = seeded_spotter(Sizes())
    fit_scores(model, SpotterSpec(), photos[0], WORDS)
    torch.save({"model": model.state_dict()}, folder / "model.pth")
    swintextspotter(folder / "model.pth", folder / "bundle")


def onnx(folder: Path, photos: Sequence[Array]) -> Side:
    return _warmed(Spotter(folder / "bundle", CPU).spot, photos)


def pytorch(folder: Path, photos: Sequence[Array]) -> Side:
    from export.swintextspotter.eager import spot_eagerly
    from export.swintextspotter.model import load_spotter

    return _warmed(partial(spot_eagerly, load_spotter(folder / "model.pth"), SpotterSpec()), photos)


def _warmed(
    spot: Callable[[Sequence[Array]], list[tuple[Reading, Words]]], photos: Sequence[Array]
) -> Side:
    spot([photos[0][:1]])  # a sliver is quick
    # The zero gives a photo without words something to compare.
    return lambda images: [np.append(words.rec_features, 0) for _, words in spot(images)]
