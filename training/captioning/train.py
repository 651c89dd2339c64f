"""Trains HSTFG or PhonoSTFG on captions of stored photos."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import torch
from xxhash import xxh64_hexdigest

from export.captioning.checkpoint import Language, Trained
from export.captioning.model import CaptionModel, tensors_of
from featurestore.records import REGIONS
from featurestore.regions import Regions
from signqa.backends.graph import Array
from signqa.batching import batches
from signqa.bundle import Recipe
from signqa.captioning.decoding import greedy, spell_out
from signqa.captioning.inputs import NodeBuilder, Nodes, copyable
from signqa.captioning.scores import cider
from signqa.captioning.spec import Design, Spec
from signqa.captioning.vectors import WordVectors
from signqa.captioning.wording import RESERVED
from signqa.errors import MissingFeatures
from signqa.generating.inputs import stack
from signqa.text import canonical
from training.captioning.targets import Token, align, targets, vocabulary_of
from training.loop import Hardware, Run, fit_batches, shuffled_batches, warm_then_decay
from training.stored import StoredPhoto

Captioned = Sequence[tuple[StoredPhoto, list[str]]]


class Example(NamedTuple):
    photo: StoredPhoto
    words: int
    tokens: list[Token]


@dataclass(frozen=True)
class Plan:
    design: Design
    batch: int
    rate: float
    vectors: WordVectors | None = None
    language: Language | None = None


def train_captioner(
    plan: Plan, run: Run, hardware: Hardware, data: Captioned, unseen: Captioned = ()
) -> bool:
    """Returns whether it is finished. The epoch with the best CIDEr on `unseen` is kept."""
    examples, spec = _prepare(plan, data)
    labels = repr([(photo.image_id, captions) for photo, captions in (*data, *unseen)])
    about: Recipe = {
        **{name: str(value) for name, value in plan.design},
        "batch": plan.batch,
        "rate": str(plan.rate),
        "data": xxh64_hexdigest((labels + spec.model_dump_json()).encode()),
    }
    run = replace(run, examples=len(examples), about=run.about | about)
    torch.manual_seed(run.seed)
    model = CaptionModel(spec)
    trained = Trained(model, run.recipe, plan.vectors, plan.language)
    builder = trained.builder
    if plan.language and builder.language:
        plan.language.encoder.to(hardware.accelerator().device)
        builder = replace(builder, language=cache(builder.language))  # frozen, so once a photo
    ids = {canonical(word): n for n, word in enumerate(spec.vocabulary) if n >= len(RESERVED)}

    def draw(_: int, rng: random.Random) -> list[list[Example]]:
        return shuffled_batches(examples, plan.batch, rng, lambda x: x.words + len(x.tokens))

    def collate(batch: Sequence[Example]) -> dict[str, Array]:
        return stack(
            [
                builder.build(own.photo.features()).arrays | targets(own.tokens, ids, spec.longest)
                for own in batch
            ]
        )

    optimiser = torch.optim.AdamW(model.parameters(), plan.rate, (0.9, 0.98))
    validate = partial(_validate, model, builder, unseen, hardware.micro_batch) if unseen else None
    finished = fit_batches(
        model, optimiser, draw, collate, run, hardware, warm_then_decay(0.05), validate
    )
    if finished:
        trained.save(run.folder)
    return finished


def _prepare(plan: Plan, data: Captioned) -> tuple[list[Example], Spec]:
    examples, word_width, region_width = [], 0, 0
    for photo, captions in data:
        features = photo.features()
        words = copyable(features)
        examples += [Example(photo, len(words.texts), align(own, words.texts)) for own in captions]
        word_width = max(word_width, words.rec_features.shape[1] + words.det_features.shape[1])
        if REGIONS in features.arrays:
            regions = Regions.from_arrays(features.arrays[REGIONS])
            region_width = max(region_width, regions.features.shape[1])
    if not word_width:
        raise MissingFeatures("the store has no per-word features for these photos")
    spec = Spec(
        **plan.design.model_dump(),
        vocabulary=vocabulary_of(own.tokens for own in examples),
        word_width=word_width,
        vector_width=plan.vectors.width if plan.vectors else 0,
        language_width=plan.language.encoder.config.hidden_size if plan.language else 0,
        region_width=region_width,
        needs=dict(data[0][0].needs),
    )
    spec.longest = min(spec.longest, 1 + max(len(own.tokens) for own in examples))
    return examples, spec


def _validate(model: CaptionModel, builder: NodeBuilder, unseen: Captioned, size: int) -> float:
    nodes = (builder.build(photo.features()) for photo, _ in unseen)
    captions = [caption for batch in batches(nodes, size) for caption in _captions(model, batch)]
    return cider(captions, [references for _, references in unseen])


def _captions(model: CaptionModel, nodes: Sequence[Nodes]) -> Iterator[str]:
    device = model.decoder.prompt.device
    memory = model.decoder.with_room(model.encode(tensors_of(nodes, device)))

    def step(tokens: Array, positions: Array) -> tuple[Array, Array]:
        given = (torch.as_tensor(array, device=device) for array in (tokens, positions))
        best, chance, *memory.caches[:] = model.decoder.step(memory, *given)
        return best.cpu().numpy(), chance.cpu().numpy()

    for decoded, own in zip(greedy(step, len(nodes), model.spec.longest), nodes, strict=True):
        yield spell_out(decoded, model.spec.vocabulary, own).answer or ""
