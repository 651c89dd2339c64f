"""transformers' ViT as a vision bundle."""

from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import ViTImageProcessorPil, ViTModel

from export.vision_bundle import resizing_of, save_stage
from export.vision_checkpoint import Checkpoint, load_checkpoint, load_config
from signqa.errors import SignqaError
from signqa.vision.resizing import Stretch
from signqa.vision.stage import StageSpec

_HEADS = r"^(vit\.)?(classifier|pooler|decoder|embeddings\.mask_token)"


def load_vit(source: str) -> Checkpoint:
    """The encoder alone: any head is left behind."""
    config = load_config(source, "vit")
    return load_checkpoint(
        source, ViTModel, ViTImageProcessorPil, _HEADS, config=config, add_pooling_layer=False
    )


def vit_outputs(model: ViTModel, pixels: Tensor) -> tuple[Tensor, ...]:
    return (model(pixels).last_hidden_state,)


def save_vit(checkpoint: Checkpoint, folder: Path) -> None:
    resizing = resizing_of(checkpoint)
    patches: Any = checkpoint.model.get_input_embeddings()
    height, width = patches.image_size
    if resizing.size != Stretch(width=width, height=height):
        raise SignqaError(
            f"cannot export {checkpoint.name}: the model takes {width}x{height} pixels, "
            f"but its image processor resizes to {resizing.size}"
        )
    save_stage(checkpoint, vit_outputs, "vision", StageSpec(resizing=resizing), folder)
