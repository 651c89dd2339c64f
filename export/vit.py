"""transformers' ViT as a vision bundle."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import ViTImageProcessorPil, ViTModel

from export.pretrained import load_config
from export.vision_bundle import resizing_of, save_stage
from export.vision_checkpoint import Checkpoint, load_checkpoint
from signqa.errors import SignqaError
from signqa.vision.encoder import EncoderSpec
from signqa.vision.resizing import Stretch

_HEADS = r"^(vit\.)?(classifier|pooler|decoder|embeddings\.mask_token)"


def load_vit(source: str) -> Checkpoint:
    """The encoder alone: any head is left behind."""
    config = load_config(source, "vit")
    return load_checkpoint(
        source, ViTModel, ViTImageProcessorPil, _HEADS, config=config, add_pooling_layer=False
    )


def vit_outputs(model: ViTModel, pixels: Tensor, layers: Sequence[int] = ()) -> tuple[Tensor, ...]:
    found = model(pixels, output_hidden_states=bool(layers))
    return found.last_hidden_state, *(found.hidden_states[layer] for layer in layers)


def save_vit(checkpoint: Checkpoint, folder: Path, layers: Sequence[int] = ()) -> None:
    depth = checkpoint.model.config.num_hidden_layers
    if max(layers, default=0) > depth:
        raise SignqaError(f"{checkpoint.name} has no layer {max(layers)}: they are 0 to {depth}")
    resizing = resizing_of(checkpoint)
    patches: Any = checkpoint.model.get_input_embeddings()
    height, width = patches.image_size
    if resizing.size != Stretch(width=width, height=height):
        raise SignqaError(
            f"cannot export {checkpoint.name}: the model takes {width}x{height} pixels, "
            f"but its image processor resizes to {resizing.size}"
        )
    spec = EncoderSpec(resizing=resizing, layers=list(layers) or None)
    outputs = partial(vit_outputs, layers=layers)
    save_stage(checkpoint, outputs, "vision", spec, folder, int8=True)
