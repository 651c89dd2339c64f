"""Writes a captioner's bundle, once its graphs have been checked against PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from export.captioning.checkpoint import Trained
from export.captioning.decoder import Memory
from export.captioning.model import tensors_of
from export.draft import drafting
from export.named_inputs import Function, NamedInputs
from export.onnx_file import trace
from signqa.bundle import write_bundle
from signqa.captioning.captioner import (
    DECODER,
    ENCODER,
    LANGUAGE,
    UPDATED,
    Captioner,
    memory_names,
)
from signqa.captioning.samples import sample_photo
from signqa.errors import SignqaError
from signqa.runtime import CPU

_TRACED = (5, 3), (2, 2)  # each photo's words and regions
_CHECKED = (0, 0), (1, 7), (23, 1), (9, 12)
_TOLERANCE = 0.01  # in log-probability

Tensors = Mapping[str, Tensor]


def save_captioner(trained: Trained, folder: Path) -> None:
    spec = trained.model.spec
    files = _graphs(trained) | trained.files()
    with drafting(folder) as draft:
        write_bundle(draft, "captioner", files, trained.recipe, kind=spec.kind, needs=spec.needs)
        check_captioner(Captioner(draft, CPU), trained)


@torch.no_grad()
def check_captioner(captioner: Captioner, trained: Trained) -> None:
    """Decodes a padded batch as serving does. PyTorch scores each caption alone, with no cache."""
    rng = np.random.default_rng(1)
    photos = [sample_photo(trained.model.spec, rng, *counts) for counts in _CHECKED]
    decoded = captioner.decode([captioner.builder.build(photo) for photo in photos])
    for photo, (tokens, chances) in zip(photos, decoded, strict=True):
        arrays = tensors_of([trained.builder.build(photo)])
        wanted = trained.model.follow(arrays, torch.tensor([tokens]))[0].numpy()
        # Of two words that tie, either may be chosen.
        gap = np.abs(np.array([wanted[range(len(tokens)), tokens], wanted.max(1)]) - chances).max()
        if not gap <= _TOLERANCE:
            raise SignqaError(f"the export failed its check: it differs from PyTorch by {gap:.2g}")


@torch.no_grad()
def _graphs(trained: Trained) -> dict[str, bytes]:
    model, decoder, rng = trained.model, trained.model.decoder, np.random.default_rng(0)
    names = memory_names(model.spec)

    def encode(arrays: Tensors) -> Sequence[Tensor]:
        *fixed, caches = decoder.with_room(model.encode(arrays))
        return [*fixed, *caches]

    def step(given: Tensors) -> Sequence[Tensor]:
        words, keys, visible, *caches = (given[name] for name in names)
        memory = Memory(words, keys, visible, caches)
        return decoder.step(memory, given["tokens"], given["positions"])

    arrays = tensors_of([trained.builder.build(sample_photo(model.spec, rng, *n)) for n in _TRACED])
    start = {name: torch.zeros(len(_TRACED), dtype=torch.int64) for name in ("tokens", "positions")}
    memory = dict(zip(names, encode(arrays), strict=True))
    outputs = ["best", "chance", *(UPDATED + name for name in names[3:])]
    graphs = {
        ENCODER: _trace(model, encode, arrays, names),
        DECODER: _trace(decoder, step, start | memory, outputs),
    }
    if trained.language:
        encoder, ids = trained.language.encoder, {"ids": torch.full((2, 7), 4)}
        graphs[LANGUAGE] = _trace(encoder, lambda x: [encoder(x["ids"])[0]], ids, ["states"])
    return {f"{stem}.onnx": graph for stem, graph in graphs.items()}


def _trace(model: nn.Module, function: Function, inputs: Tensors, outputs: Sequence[str]) -> bytes:
    axes = {name: {0: "batch"} | _length_axis(name, x) for name, x in inputs.items()}
    tensors = {name: x.contiguous() for name, x in inputs.items()}
    proto = trace(NamedInputs(model, function, list(inputs)), tensors, axes, outputs)
    return bytes(proto.SerializeToString())


def _length_axis(name: str, tensor: Tensor) -> dict[int, str]:
    if tensor.dim() == 4:
        return {2: "cache_rows"}
    if name.startswith(("word", "pointer")):
        return {1: "word_count"}
    return {1: name.split("_")[0] + "_count"} if tensor.dim() > 1 else {}
