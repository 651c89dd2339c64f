"""Checkpoints in the layouts of PhonoVQA (LaTr, PreSTU, SaL) and of KLTN_demo (BLIP-2)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import ViTConfig, ViTImageProcessorPil, ViTModel

from export.checkpoint_file import check_weights, read_checkpoint
from export.pretrained import load_config, load_model, loading
from export.t5.checkpoint_t5 import UNUSED, load_tokenizer, t5_for
from export.t5.checkpoint_trained import Trained
from export.t5.model_kinds import MODELS
from export.vision_checkpoint import Checkpoint
from export.vit import load_vit
from featurestore.records import REGIONS, VIT, WORDS
from signqa.errors import SignqaError
from signqa.features import NEWEST
from signqa.generating.inputs import InputBuilder, InputSpec
from signqa.generating.kinds import VIT5

_GOOGLE_VIT = "google/vit-base-patch16-224-in21k"
_HEAD_WIDTH = 64  # no tensor's shape tells the number of heads
_OWN_BIAS = "backbone.encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
_SAL_BIAS = "rel2Dbias.Relative1D.relative_attention_bias.weight"
# The start of one of our names, and of the file's name for it.
_PHONO_NAMES = {
    "t5.": "backbone.",
    "ocr.": "ocr_",
    "obj.": "obj_",
    "circles.": "rel2Dbias.SCP.relative_attention_bias.",
}
_BLIP_NAMES = {"t5.": "embedding.language_model.", "": "embedding."}
_PHONO_LIMITS = {"question_tokens": 30, "ocr_tokens": 100, "answer_tokens": 128}
_BLIP_LIMITS = {"question_tokens": 40, "ocr_tokens": 32, "answer_tokens": 31}

Weights = Mapping[str, Tensor]


@dataclass(frozen=True)
class Bases:
    """What a public checkpoint was built on and does not say. Models are hub names or folders."""

    t5: str = VIT5  # for its configuration and tokenizer
    vit: str | None = None  # for its configuration, or for BLIP-2 its weights too
    qformer_heads: int | None = None


class _File:
    """A checkpoint's weights, from which sizes are read."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self._kind = path, kind
        self.weights = read_checkpoint(path, "state_dict", "model_state_dict")

    def shape(self, name: str, axes: int = 2) -> list[int]:
        if name not in self.weights or self.weights[name].ndim != axes:
            raise SignqaError(
                f"{self.path} is not a {self._kind} checkpoint: it lacks {name} with {axes} axes"
            )
        return list(self.weights[name].shape)

    def numbers(self, pattern: str) -> list[int]:
        return sorted({int(x[1]) for name in self.weights if (x := re.match(pattern, name))})

    def take(self, prefix: str) -> dict[str, Tensor]:
        names = [name for name in self.weights if name.startswith(prefix)]
        return {name.removeprefix(prefix): self.weights.pop(name) for name in names}


def load_public(path: Path, kind: str, bases: Bases) -> Trained:
    file, is_blip = _File(path, kind), kind == "blip2"
    names, limits = (_BLIP_NAMES, _BLIP_LIMITS) if is_blip else (_PHONO_NAMES, _PHONO_LIMITS)
    widths = _widths(file, kind)
    spec = InputSpec.model_validate({"kind": kind, "published": True, "widths": widths} | limits)
    sizes = _qformer_sizes(file, bases) if is_blip else {}
    vit = _own_vit(file, bases) if kind in ("latr", "prestu") else None
    t5 = t5_for(load_config(bases.t5, "t5"), file.weights, names["t5."])
    with loading(str(path)):
        model = MODELS[kind](t5, spec, **sizes)
    if kind == "sal":  # its own table replaces the encoder's
        file.shape(_SAL_BIAS)
        file.weights[_OWN_BIAS] = file.weights.pop(_SAL_BIAS)
    own = _renamed(model.state_dict(), names)
    check_weights(own, file.weights, path, UNUSED)
    for name, weights in own.items():
        weights.copy_(file.weights[name])
    if is_blip:
        vit = load_vit(bases.vit or _GOOGLE_VIT)
    if vit and vit.model.config.hidden_size != widths[VIT]:
        raise SignqaError(f"{path} takes a ViT {widths[VIT]} wide, which {vit.name} is not")
    inputs = InputBuilder(spec, load_tokenizer(bases.t5, kind))
    if (tokens := inputs.tokenizer.get_vocab_size()) > t5.config.vocab_size:
        raise SignqaError(
            f"{path} knows {t5.config.vocab_size} tokens, and {bases.t5} has {tokens}: "
            "name the T5 that it was trained from"
        )
    # Imported words must win over the default reader's, which is always at hand.
    needs = {role: NEWEST if role == WORDS else None for role in spec.roles}
    return Trained(model.eval(), inputs, needs, {"model": path.name}, vit)


def _renamed(own: Weights, names: Mapping[str, str]) -> dict[str, Tensor]:
    """A model's weights under the file's names, so that a fault is named as the file has it."""
    renamed = {}
    for name, weights in own.items():
        ours = next((start for start in names if name.startswith(start)), None)
        renamed[name if ours is None else names[ours] + name.removeprefix(ours)] = weights
    return renamed


def _widths(file: _File, kind: str) -> dict[str, int]:
    if kind == "sal":
        words, regions = (file.shape(f"{x}_feature_projector.weight")[1] for x in ("ocr", "obj"))
        return {WORDS: words, REGIONS: regions}
    projection = "embedding.vision_projection" if kind == "blip2" else "visual_projector"
    return {VIT: file.shape(f"{projection}.weight")[1]}


def _qformer_sizes(file: _File, bases: Bases) -> dict[str, int]:
    layer = r"embedding\.qformer\.encoder\.layer\.(\d+)\."
    _, queries, width = file.shape("embedding.query_tokens", 3)
    layers, crossing = file.numbers(layer), file.numbers(layer + "crossattention")
    inner = file.shape("embedding.qformer.encoder.layer.0.intermediate_query.dense.weight")[0]
    return {
        "queries": queries,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": len(layers),
        "num_attention_heads": bases.qformer_heads or _heads(file, width, "--qformer-heads"),
        "cross_attention_frequency": [*crossing[1:], len(layers)][0],
        "encoder_hidden_size": file.shape("embedding.vision_projection.weight")[0],
    }


def _heads(file: _File, width: int, option: str) -> int:
    if width % _HEAD_WIDTH:
        raise SignqaError(f"{file.path} does not tell its number of heads: pass {option}")
    return width // _HEAD_WIDTH


def _own_vit(file: _File, bases: Bases) -> Checkpoint:
    """Takes its weights out of the file."""
    config: Any = load_config(bases.vit, "vit") if bases.vit else _vit_config(file)
    # transformers knows the names that its earlier versions gave these weights.
    given = {"config": config, "state_dict": file.take("vit."), "add_pooling_layer": False}
    model = load_model(f"the ViT in {file.path}", ViTModel, r"^pooler\.", **given)
    processor = ViTImageProcessorPil(size={"height": config.image_size, "width": config.image_size})
    return Checkpoint(file.path.name, model, processor)


def _vit_config(file: _File) -> ViTConfig:
    width, _, patch, _ = file.shape("vit.embeddings.patch_embeddings.projection.weight", 4)
    positions = file.shape("vit.embeddings.position_embeddings", 3)[1]
    own = [x for name, x in file.weights.items() if name.startswith("vit.") and x.ndim == 2]
    return ViTConfig(
        hidden_size=width,
        num_hidden_layers=len(file.numbers(r"vit\.(?:encoder\.)?layers?\.(\d+)\.")),
        num_attention_heads=_heads(file, width, "--vit"),
        intermediate_size=next((len(x) for x in own if len(x) != width), width),
        image_size=patch * isqrt(positions - 1),
        patch_size=patch,
    )
