"""transformers' DETR as a regions bundle."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import DetrForObjectDetection, DetrImageProcessorPil, ResNetConfig

from export.pretrained import load_config
from export.vision_bundle import resizing_of, save_stage
from export.vision_checkpoint import Checkpoint, load_checkpoint
from signqa.errors import SignqaError
from signqa.vision.regions import RegionSpec

_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


def load_detr(source: str) -> Checkpoint:
    config, renames = load_config(source, "detr"), None
    # The published checkpoints ask for timm's ResNet. transformers has the same network.
    if config.backbone_config.model_type == "timm_backbone":
        config.backbone_config, renames = _own_resnet(source, config), _timm_renames()
    return load_checkpoint(
        source,
        DetrForObjectDetection,
        DetrImageProcessorPil,
        r"\.num_batches_tracked$",
        config=config,
        key_mapping=renames,
    )


def detr_outputs(model: DetrForObjectDetection, pixels: Tensor) -> tuple[Tensor, ...]:
    """Each query's corners, its scores without the last ("no object"), and its final state."""
    found = model(pixels)
    centres, sides = found.pred_boxes[..., :2], found.pred_boxes[..., 2:]
    corners = torch.cat([centres - sides / 2, centres + sides / 2], -1)
    return corners, found.logits.softmax(-1)[..., :-1], found.last_hidden_state


def save_detr(checkpoint: Checkpoint, folder: Path) -> None:
    names: Any = checkpoint.model.config.id2label
    labels = [names.get(index, "N/A") for index in range(len(names))]
    spec = RegionSpec(resizing=resizing_of(checkpoint), labels=labels)
    save_stage(checkpoint, detr_outputs, "regions", spec, folder)


def _own_resnet(source: str, config: Any) -> ResNetConfig:
    name = config.backbone_config.backbone
    if config.dilation or name not in _DEPTHS:
        raise SignqaError(
            f"cannot export {source}: its backbone is {'a dilated ' * bool(config.dilation)}{name},"
            f" not a plain {' or '.join(_DEPTHS)}"
        )
    return ResNetConfig(depths=_DEPTHS[name])


def _timm_renames() -> dict[str, str]:
    parts = {r"downsample\.0": "shortcut.convolution", r"downsample\.1": "shortcut.normalization"}
    for index in range(3):
        parts[f"conv{index + 1}"] = f"layer.{index}.convolution"
        parts[f"bn{index + 1}"] = f"layer.{index}.normalization"
    renames = {
        rf"model\.layer{stage + 1}\.(\d+)\.{old}": rf"model.encoder.stages.{stage}.layers.\1.{new}"
        for stage in range(4)
        for old, new in parts.items()
    }
    return renames | {
        r"model\.conv1": "model.embedder.embedder.convolution",
        r"model\.bn1": "model.embedder.embedder.normalization",
    }
