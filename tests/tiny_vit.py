"""A small ViT as transformers saves it, and its bundle."""

from functools import cache
from types import SimpleNamespace

import torch
import transformers as hf
from PIL import Image

from tests.papers.tiny_vinvl import export


def exported_vit(tmp_path_factory):
    """Made once, for the tests of every folder."""
    return _exported(tmp_path_factory.getbasetemp())


@cache
def _exported(root):
    """The checkpoint has a head, like the published ones."""
    checkpoint, bundle = root / "tiny-vit", root / "tiny-vit-bundle"
    sizes = {"hidden_size": 16, "intermediate_size": 32, "image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    config = hf.ViTConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
    hf.ViTForImageClassification(config).save_pretrained(checkpoint)
    hf.ViTImageProcessorPil(size=32, resample=Image.Resampling.BICUBIC).save_pretrained(checkpoint)
    export("vit", checkpoint, "-o", bundle)
    return SimpleNamespace(checkpoint=checkpoint, bundle=bundle)
