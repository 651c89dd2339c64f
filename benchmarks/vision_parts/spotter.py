"""SwinTextSpotter at the VinText configuration with seeded random weights.

Both sides run the same code around the networks, so they read the same words in the same steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.common import EXAMPLES
from benchmarks.vision_parts.sides import Side
from featurestore.records import Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.images import decode
from signqa.runtime import CPU
from signqa.spotting.spec import SpotterSpec
from signqa.spotting.spotter import Spotter

NAME = "SwinTextSpotter"
PHOTOS = 2
PHOTO = EXAMPLES / "sign.jpg"  # in any other, random weights would find any number of words
WORDS = 25  # proposals that pass in it


def export(folder: Path) -> None:
    import torch

    from benchmarks.vision_parts.seeded_spotter import fit_scores, seeded_spotter
    from export.swintextspotter.command import swintextspotter
    from export.swintextspotter.sizes import Sizes

    model = seeded_spotter(Sizes())
    fit_scores(model, SpotterSpec(), decode(PHOTO.read_bytes()), WORDS)
    torch.save({"model": model.state_dict()}, folder / "model.pth")
    swintextspotter(folder / "model.pth", folder / "bundle")


def onnx(folder: Path) -> Side:
    return _side(Spotter(folder / "bundle", CPU).spot)


def pytorch(folder: Path) -> Side:
    from export.swintextspotter.eager import spot_eagerly
    from export.swintextspotter.model import load_spotter

    return _side(partial(spot_eagerly, load_spotter(folder / "model.pth"), SpotterSpec()))


def _side(spot: Callable[[Sequence[Array]], list[tuple[Reading, Words]]]) -> Side:
    return lambda photos: [words.rec_features for _, words in spot(photos)]
