"""Trains a T5 answerer."""

import random
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np
import torch

from export.pretrained import short_name
from export.t5.checkpoint_trained import Trained
from featurestore.records import VIT
from signqa.batching import batches
from signqa.errors import SignqaError
from signqa.features import Features
from signqa.generating.inputs import NamedArrays, stack
from signqa.generating.inputs_photo import pooled
from signqa.scoring.answers import grade
from training.answerer.text_only import TextOnly
from training.loop import Hardware, Run, fit_batches, shuffled_batches, warm_then_decay
from training.stored import StoredPhoto, StoredSet
from training.t5.examples import Example, as_read, generated, labelled, split_text
from training.t5.settings import Plan
from training.t5.start import start_model

_SMALLEST_SIZE = 0.03  # a tensor that starts near zero must still learn
_CACHED_PHOTOS = 1024


def train_t5(
    plan: Plan,
    run: Run,
    hardware: Hardware,
    data: StoredSet,
    unseen: Sequence[StoredPhoto] = (),
    text_only: TextOnly = (),
) -> bool:
    """Leaves a model to export in the run's folder, or returns False if the run paused."""
    real, trials = _real(plan, data.photos), _real(plan, unseen)
    if not real or (unseen and not trials):
        wanted = "text" if plan.split_ocr else "questions"
        raise SignqaError(f"the {'validation' if real else 'training'} photos have no {wanted}")
    torch.manual_seed(run.seed)
    trained = start_model(plan, data)
    feeder = _Feeder(trained)
    feeder.check_spelling(real)
    about = {name: str(value) for name, value in asdict(plan).items()}
    about |= {f"{role} features": own for role, own in data.needs.items()}
    about |= {"questions": str(len(real)), "validation questions": str(len(trials))}
    about["questions without photos"] = str(sum(map(len, text_only)))
    run = replace(run, examples=len(real) + plan.generated, about={**about})

    def draw(_: int, rng: random.Random) -> list[list[Example]]:
        examples = list(split_text(data.photos, rng)) if plan.split_ocr else real
        if plan.as_read and not (examples := list(as_read(examples, rng))) and not plan.generated:
            raise SignqaError("--as-read leaves no questions: no answer is in its photo's text")
        examples = examples + generated(plan.generated, text_only, data.photos, rng)
        return shuffled_batches(examples, plan.batch, rng, feeder.length)

    def validate() -> float:
        return feeder.score(trials, hardware.micro_batch)

    finished = fit_batches(
        trained.model,
        _optimiser(trained.model, plan),
        draw,
        feeder.collate,
        run,
        hardware,
        warm_then_decay() if plan.from_scratch else None,
        validate if trials else None,
    )
    if finished:
        recipe = {name: own for name, own in run.recipe.items() if name not in ("t5", "start")}
        recipe["start" if plan.start else "t5"] = short_name(plan.start or plan.t5)
        replace(trained, recipe=recipe).save(run.folder)
    return finished


def _real(plan: Plan, photos: Sequence[StoredPhoto]) -> list[Example]:
    return list(split_text(photos, random.Random(0))) if plan.split_ocr else labelled(photos)


def _optimiser(model: torch.nn.Module, plan: Plan) -> torch.optim.Optimizer:
    if not plan.from_scratch:
        return torch.optim.Adam(
            model.parameters(), plan.rate, weight_decay=plan.weight_decay, fused=True
        )
    # A T5's tensors differ in size a hundredfold. Each gets a rate relative to its own, as under
    # the Adafactor that T5 was designed for.
    groups: list[dict[str, Any]] = [
        {
            "params": [x],
            "lr": plan.rate * max(x.detach().square().mean().sqrt().item(), _SMALLEST_SIZE),
        }
        for x in model.parameters()
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=plan.weight_decay, fused=True)


class _Feeder:
    """Turns examples into a model's batches."""

    def __init__(self, trained: Trained) -> None:
        self._model, self._inputs = trained.model, trained.inputs
        self._features = lru_cache(_CACHED_PHOTOS)(self._read)

    def collate(self, examples: Sequence[Example]) -> NamedArrays:
        rows = []
        for example in examples:
            labels = np.array(self._inputs.target(example.answer), np.int64)
            rows.append(
                self._arrays(example) | {"labels": labels, "label_mask": np.ones_like(labels)}
            )
        return stack(rows)

    def length(self, example: Example) -> int:
        lines = example.reading.lines if self._inputs.spec.ocr else ()
        texts = example.qa.question, *(line.text for line in lines)
        return sum(len(self._inputs.encode(text)) + 1 for text in texts)

    def score(self, examples: Sequence[Example], batch: int) -> float:
        """The mean F1 of greedy answers, in points."""
        scores = []
        for part in batches(sorted(examples, key=self.length), batch):
            # An answer that runs on far past the right ones is wrong already.
            limit = max(len(self._inputs.target(a)) for x in part for a in x.qa.answers or [""])
            limit = min(2 * limit + 8, self._inputs.spec.answer_tokens)
            ids = self._model.generate(stack([*map(self._arrays, part)]), max_new_tokens=limit)
            for example, own in zip(part, ids.tolist(), strict=True):
                scores.append(grade(self._inputs.decode(own), example.qa.answers, example.qa.type))
        return 100 * fmean(score.f1 for score in scores)

    def check_spelling(self, examples: Sequence[Example]) -> None:
        unknown = self._inputs.vocabulary.control("<unk>")
        lost = fmean(unknown in self._inputs.encode(example.answer) for example in examples)
        if lost > 0.05:
            print(f"This T5's vocabulary cannot spell {lost:.0%} of the answers.", file=sys.stderr)

    def _arrays(self, example: Example) -> NamedArrays:
        return self._inputs.build(example.features(self._features), example.qa.question)

    def _read(self, photo: StoredPhoto) -> Features:
        """Pooled once, as pooling a grid to its own size changes nothing."""
        features, grid = photo.features(), self._inputs.spec.grid
        if grid is None or VIT not in features.arrays:
            return features
        tokens = pooled(features.arrays[VIT]["tokens"], grid)
        return replace(features, arrays={VIT: {"tokens": tokens}})
