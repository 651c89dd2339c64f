"""Trains the answerer."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from export.bundles import load_answerer, save_answerer
from export.span_model import SpanModel
from signqa.answering.decoding import KINDS
from signqa.answering.inputs import InputBuilder
from signqa.batching import batches
from training.answerer.examples import Example, Sources
from training.answerer.pretrained import load_pretrained
from training.loop import Run, fit, mixed_precision

_BATCH = 16
_ENCODER_RATE, _NEW_RATE = 1.3e-4, 1e-3


def _loss(model: SpanModel, batch: list[Example]) -> torch.Tensor:
    """Any of an example's targets is right, so their probabilities add up."""
    pieces = pad_sequence([torch.from_numpy(e.window.pieces) for e in batch], True)
    features = pad_sequence([torch.from_numpy(e.window.features) for e in batch], True)
    with mixed_precision():
        logits = model.logits(pieces, features)
    kinds, firsts, lasts = (scores.float().log_softmax(-1) for scores in logits)
    likelihoods = [
        torch.stack(
            [
                kinds[row, KINDS.index(target.kind)]
                + (firsts[row, target.span[0]] + lasts[row, target.span[1]] if target.span else 0)
                for target in example.targets
            ]
        ).logsumexp(0)
        for row, example in enumerate(batch)
    ]
    return -torch.stack(likelihoods).mean()


def train_answerer(run: Run, sources: Sources, start: Path | None = None) -> bool:
    """Leaves a bundle in the run's folder, or returns False if the run paused."""
    torch.manual_seed(run.seed)
    model, tokenizer = load_answerer(start) if start else load_pretrained()
    inputs = InputBuilder(tokenizer)
    # Most words are never seen in training, and must stay comparable with those that are.
    model.pieces.requires_grad_(False)
    encoder = [p for part in (model.positions, model.norm, model.layers) for p in part.parameters()]
    groups: list[dict[str, Any]] = [
        {"params": encoder, "lr": _ENCODER_RATE},
        {"params": [*model.features.parameters(), *model.head.parameters()], "lr": _NEW_RATE},
    ]

    def losses(round_number: int, rng: random.Random) -> Iterator[torch.Tensor]:
        drawn = [sources.draw(inputs, round_number / run.rounds, rng) for _ in range(run.examples)]
        by_length = list(batches(sorted(drawn, key=lambda e: len(e.window.pieces)), _BATCH))
        rng.shuffle(by_length)
        return (_loss(model, batch) for batch in by_length)

    if finished := fit(model, groups, losses, run):
        rng = random.Random(run.seed)
        checks = [sources.draw(inputs, 1, rng).window for _ in range(32)]
        save_answerer(model, tokenizer, run.folder, run.recipe, checks)
    return finished
