"""Loads the authors' checkpoint and their file of label names."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from export.checkpoint_file import load_strictly, read_checkpoint
from export.vinvl.model import Sizes, VinVL
from export.weight_shapes import Shapes
from signqa.errors import SignqaError

_HEAD, _HEAD_COPY = "roi_heads.box.feature_extractor.", "attribute.feature_extractor."
_LAYERS = *(f"backbone.body.layer{number}" for number in (1, 2, 3)), f"{_HEAD}head.layer4"


def load_vinvl(path: Path) -> VinVL:
    weights = read_checkpoint(path, "model")
    # The attribute head shares the box head's layers, and the file lists them under both.
    for name in [name for name in weights if name.startswith(_HEAD_COPY)]:
        if (shared := weights.get(_HEAD + name.removeprefix(_HEAD_COPY))) is not None:
            copy = weights.pop(name)
            if shared.isfinite().all() and not torch.equal(copy, shared):
                raise SignqaError(f"{path}: {name} is not the box head's, which VinVL shares")
    with torch.device("meta"):
        model = VinVL(_sizes(weights))
    return load_strictly(model, weights, path)


def _sizes(weights: Mapping[str, Tensor]) -> Sizes:
    usual, shapes = Sizes(), Shapes(weights)
    side = shapes.side

    def sides(name: str, defaults: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(side(f"{x}.{name}", 0, n) for x, n in zip(_LAYERS, defaults, strict=True))

    inner, predictor = sides("0.conv1.weight", usual.inner), "attribute.predictor"
    groups = inner[0] // side(f"{_LAYERS[0]}.0.conv2.weight", 1, inner[0] // usual.groups or 1)
    return Sizes(
        stem=side("backbone.body.stem.conv1.weight", 0, usual.stem),
        depths=tuple(map(shapes.count, _LAYERS, usual.depths)),
        inner=inner,
        widths=sides("0.conv3.weight", usual.widths),
        groups=math.gcd(groups, *inner),
        anchors=side("rpn.head.cls_logits.weight", 0, usual.anchors),
        labels=side("roi_heads.box.predictor.cls_score.weight", 0, usual.labels),
        attributes=side(f"{predictor}.attr_score.weight", 0, usual.attributes),
        label_width=side(f"{predictor}.cls_embedding.weight", 1, usual.label_width),
        attribute_width=side(f"{predictor}.fc_attr.weight", 0, usual.attribute_width),
    )


def load_names(path: Path | None, sizes: Sizes) -> tuple[list[str], list[str]]:
    """Of the labels and of the attributes, by number. Without a file, the numbers stand in."""
    counts = {"label_to_idx": sizes.labels, "attribute_to_idx": sizes.attributes}
    if path is None:
        tables = {key: {str(n): n for n in range(1, count)} for key, count in counts.items()}
    else:
        try:
            tables = json.loads(path.read_bytes())
        except OSError as error:
            raise SignqaError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise SignqaError(f"{path} is not JSON: {error}") from error

    def listed(key: str) -> list[str]:
        table = tables.get(key) if isinstance(tables, dict) else None
        if not isinstance(table, dict) or not all(type(n) is int for n in table.values()):
            raise SignqaError(f"{path} has no {key} that gives each name a number")
        names = {number: name for name, number in table.items() if number}
        if names.keys() != set(range(1, counts[key])):
            raise SignqaError(
                f"{path}: {key} must number {counts[key] - 1} names from 1 to suit this "
                f"checkpoint, but has {len(names)}, up to {max(names, default=0)}"
            )
        return ["", *(names[number] for number in sorted(names))]

    return listed("label_to_idx"), listed("attribute_to_idx")
