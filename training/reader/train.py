"""Trains the recogniser: the new head first, then the backbone with it."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from export.bundles import load_reader, save_reader
from export.recogniser import Recogniser
from signqa.reading.alphabet import INDEX
from training.labelled import LabelledPhoto
from training.loop import Run, fit, mixed_precision
from training.reader.batches import draw_batches
from training.reader.real import RealCrops, mine
from training.syllables import count_on_signs

_HEAD_RATE = 1.2e-3
# Normalisation is folded into the published weights, so their sizes vary a hundredfold
# and each layer's rate is relative to its own.
_BACKBONE_RATE = 2.5e-3
_HEAD_ONLY_ROUNDS = 4
# The first blocks find strokes, which need no teaching, and cost the most to train.
_FROZEN_BLOCKS = 5
# By this round the model reads base letters well enough to match real crops to transcripts.
_MINING_ROUND = 10
_MINING_PIXELS = 1100**2
# A blend of fine-tuned weights with those that they started from reads better than either.
_START_SHARE = 0.4


def _parameter_groups(model: Recogniser) -> list[dict[str, Any]]:
    layers = [
        m for m in model.backbone[_FROZEN_BLOCKS:].modules() if isinstance(m, torch.nn.Conv2d)
    ]
    return [{"params": model.head.parameters(), "lr": _HEAD_RATE}] + [
        {"params": layer.parameters(), "lr": _BACKBONE_RATE * layer.weight.abs().mean().item()}
        for layer in layers
    ]


def train_reader(run: Run, photos: list[LabelledPhoto], start: Path | None = None) -> bool:
    """Leaves a bundle in the run's folder, or returns False if the run paused."""
    torch.manual_seed(run.seed)
    model = load_reader(start) if start else Recogniser()
    if not start:
        model.load_ppocr_backbone()
    model.backbone.requires_grad_(False)
    torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
    real, mined = RealCrops(), run.folder / "real.json"

    def losses(round_number: int, rng: random.Random) -> Iterator[torch.Tensor]:
        if round_number == 0:  # a run that had no checkpoint yet may have had other labels
            mined.unlink(missing_ok=True)
        if photos and not real and (start or round_number >= _MINING_ROUND):
            real.add(mine(photos, model, _MINING_PIXELS, mined))
        if start or round_number >= _HEAD_ONLY_ROUNDS:
            model.backbone[_FROZEN_BLOCKS:].requires_grad_(True)
        for crops, texts in draw_batches(run.examples, real, rng):
            with mixed_precision():
                log_probs = model(torch.from_numpy(crops))
            targets = torch.tensor([INDEX[character] for character in "".join(texts)])
            yield functional.ctc_loss(
                log_probs.transpose(0, 1),
                targets.long(),
                torch.full((len(texts),), log_probs.shape[1]),
                torch.tensor([len(text) for text in texts]),
                reduction="sum",
                zero_infinity=True,
            ) / max(len(targets), 1)

    if finished := fit(model, _parameter_groups(model), losses, run):
        if start:
            for trained, first in zip(
                model.parameters(), load_reader(start).parameters(), strict=True
            ):
                trained.data.lerp_(first.data, _START_SHARE)
        rng = random.Random(run.seed)
        checks = [crop for crops, _ in draw_batches(8, real, rng) for crop in crops]
        texts = [
            text for photo in photos for text in (*photo.lines, *(q.question for q in photo.qa))
        ]
        save_reader(model, count_on_signs(texts, rng), run.folder, run.recipe, checks)
    return finished
