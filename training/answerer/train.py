"""Trains the answerer."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from export.bundles import load_answerer, save_answerer
from export.span_model import SpanModel, stack_windows
from signqa.answering.decoding import KINDS
from signqa.answering.inputs import InputBuilder
from signqa.batching import batches
from signqa.language.syllables import SyllableModel
from training.answerer.examples import Example, Sources
from training.answerer.pretrained import load_pretrained
from training.answerer.rounding import round_while_training
from training.loop import Run, fit, mixed_precision
from training.syllables import count_in_questions

_BATCH = 16
_ENCODER_RATE, _NEW_RATE = 1e-4, 1e-3


def _loss(model: SpanModel, batch: list[Example]) -> torch.Tensor:
    """Any of an example's targets is right, so their probabilities add up."""
    with mixed_precision():
        kinds, spans = model.logits(*stack_windows([example.window for example in batch]))
    kinds, spans = kinds.float().log_softmax(1), spans.flatten(1).log_softmax(1).view_as(spans)
    likelihoods = [
        torch.stack(
            [
                own_kinds[KINDS.index(target.kind)] + (own_spans[target.span] if target.span else 0)
                for target in example.targets
            ]
        ).logsumexp(0)
        for example, own_kinds, own_spans in zip(batch, kinds, spans, strict=True)
    ]
    return -torch.stack(likelihoods).mean()


def train_answerer(run: Run, sources: Sources, start: Path | None = None) -> bool:
    """Leaves a bundle in the run's folder, or returns False if the run paused."""
    torch.manual_seed(run.seed)
    if start:
        model, inputs = load_answerer(start)
        round_while_training(model)
    else:
        model, tokenizer = load_pretrained()
        counts = count_in_questions(sources.questions(), random.Random(run.seed))
        inputs = InputBuilder(tokenizer, lambda: SyllableModel(counts))
    # Most words are never seen in training, and must stay comparable with those that are.
    model.pieces.requires_grad_(False)
    new = ("features.", "kinds.", "ends.", "relate")
    trained = [(name, x) for name, x in model.named_parameters() if x.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [x for name, x in trained if any(n in name for n in new) == is_new], "lr": rate}
        for is_new, rate in ((False, _ENCODER_RATE), (True, _NEW_RATE))
    ]

    def losses(round_number: int, rng: random.Random) -> Iterator[torch.Tensor]:
        drawn = [sources.draw(inputs, round_number / run.rounds, rng) for _ in range(run.examples)]
        by_length = list(batches(sorted(drawn, key=lambda e: len(e.window.pieces)), _BATCH))
        rng.shuffle(by_length)
        return (_loss(model, batch) for batch in by_length)

    if finished := fit(model, groups, losses, run):
        rng = random.Random(run.seed)
        checks = [sources.draw(inputs, 1, rng).window for _ in range(32)]
        save_answerer(model, inputs, run.folder, run.recipe, checks)
    return finished
