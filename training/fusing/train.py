"""Trains the fusing transformer to pick among the training file's answers."""

import hashlib
import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from export.fusing.checkpoint import Origin, Trained
from export.fusing.model import FusingTransformer
from export.pretrained import short_name
from signqa.batching import batches
from signqa.bundle import Recipe
from signqa.fusing.inputs import FusingSpec, InputBuilder, image_layers, parse_pairs
from signqa.language.phobert import PieceTokenizer
from signqa.scoring.answers import grade
from signqa.text import canonical, normalise
from training.labelled import LabelledQuestion
from training.loop import Hardware, Run, fit_batches, shuffled_batches
from training.stored import StoredPhoto, StoredSet, labels_of

Example = tuple[StoredPhoto, LabelledQuestion]

_WARM_UP = 0.05


@dataclass(frozen=True)
class Plan:
    encoder: str
    pairs: str
    width: int
    heads: int
    batch: int
    rate: float


def one_cycle(progress: float) -> float:
    """Half a cosine up from a 25th of the rate, and half a cosine down."""
    if progress < _WARM_UP:
        return 1 - 0.96 * (1 + math.cos(math.pi * progress / _WARM_UP)) / 2
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


def train_fusing(
    plan: Plan,
    text: tuple[Any, PieceTokenizer],
    run: Run,
    hardware: Hardware,
    data: StoredSet,
    unseen: Sequence[StoredPhoto],
) -> bool:
    """Returns whether the run is finished, in which case its folder holds the model."""
    examples, trials, pairs = _examples(data.photos), _examples(unseen), parse_pairs(plan.pairs)
    _, tokens, width = image_layers(data.photos[0].features(), pairs).shape
    answers = _answers(examples)
    spec = FusingSpec(
        pairs=pairs,
        width=plan.width,
        heads=plan.heads,
        image_tokens=tokens,
        image_width=width,
        answers=list(answers.values()),
    )
    encoder, tokenizer = text
    inputs, classes = InputBuilder(spec, tokenizer), {key: n for n, key in enumerate(answers)}
    torch.manual_seed(run.seed)
    model = FusingTransformer(encoder, spec, tokenizer.pad)
    # Few words occur in training. Tuning their rows would part them from their neighbours.
    model.embeddings.word_embeddings.requires_grad_(False)

    def stacked(items: Sequence[Example]) -> dict[str, Tensor]:
        built = [inputs.build(photo.features(), qa.question) for photo, qa in items]
        ids, layers = ([torch.from_numpy(own[name]) for own in built] for name in ("ids", "layers"))
        return {"ids": pad_sequence(ids, True, tokenizer.pad), "layers": torch.stack(layers)}

    def collate(items: Sequence[Example]) -> dict[str, Tensor]:
        return stacked(items) | {"labels": torch.tensor([classes[_key(qa)] for _, qa in items])}

    def draw(_: int, rng: random.Random) -> list[list[Example]]:
        return shuffled_batches(examples, plan.batch, rng)

    def exact_match() -> float:
        device, exact = next(model.parameters()).device, []
        for items in batches(trials, hardware.micro_batch):
            picks = model(**{name: x.to(device) for name, x in stacked(items).items()}).argmax(1)
            for pick, (_, qa) in zip(picks.tolist(), items, strict=True):
                exact.append(grade(spec.answers[pick], qa.answers).exact)
        return fmean(exact)

    # A run that resumed with other features or other classes would learn nonsense.
    digest = hashlib.sha256("\n".join(answers).encode()).hexdigest()[:12]
    about: Recipe = {**asdict(plan), **data.needs, "rate": str(plan.rate), "answer list": digest}
    labels = {"labels": labels_of(data.photos), "validation labels": labels_of(unseen)}
    run = replace(run, examples=len(examples), about=about, inputs=labels)
    optimiser = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], plan.rate)
    validate = exact_match if trials else None
    if finished := fit_batches(model, optimiser, draw, collate, run, hardware, one_cycle, validate):
        recipe = run.recipe | {"encoder": short_name(plan.encoder)}
        Trained(model, inputs, Origin(needs={**data.needs}, recipe=recipe)).save(run.folder)
    return finished


def _examples(photos: Sequence[StoredPhoto]) -> list[Example]:
    return [(photo, qa) for photo in photos for qa in photo.qa]


def _key(qa: LabelledQuestion) -> str:
    return canonical(qa.answers[0]) if qa.answers else ""


def _answers(examples: Sequence[Example]) -> dict[str, str | None]:
    """Spellings of one answer make one class, which takes the commonest."""
    spellings = defaultdict[str, Counter[str | None]](Counter)
    for _, qa in examples:
        spellings[_key(qa)][normalise(qa.answers[0]) if qa.answers else None] += 1
    return {key: spellings[key].most_common(1)[0][0] for key in sorted(spellings)}
