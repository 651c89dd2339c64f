"""Tiny checkpoints in the public layouts, under the names that their projects give them."""

import torch
from safetensors.torch import load_file
from transformers import (
    Blip2QFormerConfig,
    Blip2QFormerModel,
    ViTConfig,
    ViTImageProcessorPil,
    ViTModel,
)

from export.t5.checkpoint import Bases
from tests.t5.tiny_models import QFORMER, WIDTHS, save_tiny_t5, tiny_t5

TABLES = "top_left_x", "top_left_y", "bottom_right_x", "bottom_right_y", "width_emb", "height_emb"


class PublicFile:
    """`t5`, `vit` and `qformer` are the parts that it holds. `bases` names another T5."""

    def __init__(self, folder, kind):
        torch.manual_seed(0)
        self.kind, self.path, self.weights = kind, folder / "best_ckp.pth", {}
        save_tiny_t5(folder / "t5", tied=False)
        self.t5 = tiny_t5(tied=False, more_tokens=kind == "sal")
        sizes = {"num_hidden_layers": 2, "num_attention_heads": 1, "intermediate_size": 24}
        self.vit = ViTModel(ViTConfig(hidden_size=64, image_size=32, **sizes)).eval()
        self.vit.save_pretrained(folder / "vit")  # under the names of transformers 4
        ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder / "vit")
        self.bases = Bases(str(folder / "t5"))
        if kind == "blip2":
            self.bases = Bases(str(folder / "t5"), str(folder / "vit"), 2)
            self.qformer = Blip2QFormerModel(Blip2QFormerConfig(**QFORMER)).eval()
            self._hold("embedding.language_model.", self.t5.state_dict())
            self._hold("embedding.qformer.", self.qformer.state_dict())
            self.weights["embedding.query_tokens"] = torch.randn(1, 5, 16)
            self._linear("embedding.vision_projection", 64, 12)
            self._linear("embedding.language_projection", 16, 32)
        else:
            self._hold("backbone.", self.t5.state_dict())
        if kind in ("latr", "prestu"):
            self._hold("vit.", load_file(folder / "vit" / "model.safetensors"))
            self._linear("visual_projector", 64, 32)
        for name in TABLES if kind == "latr" else ():
            self.weights[f"spatial_feat_extractor.{name}.weight"] = torch.randn(1024, 32)
        if kind == "sal":
            for name, role in ("ocr", "words"), ("obj", "regions"):
                self._linear(f"{name}_feature_projector", WIDTHS[role], 32)
                self._linear(f"{name}_bbox_projector", 4, 32)
                self.weights[f"{name}_feature_layer_norm.weight"] = torch.rand(32)
            for name in "SCP", "Relative1D":
                self.weights[f"rel2Dbias.{name}.relative_attention_bias.weight"] = torch.randn(
                    32, 4
                )
        self.save()

    def save(self, **more):
        key = "model_state_dict" if self.kind == "blip2" else "state_dict"
        torch.save({key: self.weights, "epoch": 3, **more}, self.path)

    def _hold(self, prefix, weights):
        self.weights |= {prefix + name: x for name, x in weights.items()}

    def _linear(self, name, *sizes):
        self._hold(f"{name}.", torch.nn.Linear(*sizes).state_dict())
