"""Runs the PyTorch model in the graphs' place."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import torch

from export.swintextspotter.model import SwinTextSpotter
from featurestore.records import Reading
from featurestore.words import Words
from signqa.backends.graph import Array
from signqa.spotting.finding import Networks, find_words
from signqa.spotting.lines import in_lines
from signqa.spotting.spec import GRAPHS, SpotterSpec


def eager_networks(model: SwinTextSpotter) -> Networks:
    @torch.inference_mode()
    def run(name: str, feed: Mapping[str, Array], keep: Collection[str] = ()) -> dict[str, Array]:
        outputs = getattr(model, name)(**{key: torch.from_numpy(x) for key, x in feed.items()})
        return {key: tensor.numpy() for key, tensor in outputs.items()}

    return {name: partial(run, name) for name in GRAPHS}


def spot_eagerly(
    model: SwinTextSpotter, spec: SpotterSpec, images: Sequence[Array]
) -> list[tuple[Reading, Words]]:
    """As `Spotter.spot`."""
    return [in_lines(find_words(eager_networks(model), spec, image), image) for image in images]
