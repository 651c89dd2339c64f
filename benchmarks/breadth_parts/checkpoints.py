"""Writes a tiny random checkpoint of each published kind into the working folder.

It runs as a process of its own, so that PyTorch stays out of the benchmark's memory.
"""

import json
from pathlib import Path

import torch
import transformers as hf

from benchmarks.breadth_parts.inputs import new_sign
from benchmarks.vision_parts.seeded_spotter import fit_scores, seeded_spotter
from benchmarks.vision_parts.seeded_vinvl import seeded_checkpoint
from signqa.images import decode
from tests.captioning.tiny_phobert import save_phobert
from tests.papers import tiny_spotter, tiny_vinvl
from tests.t5.tiny_models import save_tiny_t5


def save_vit(folder: str) -> None:
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    hf.ViTModel(hf.ViTConfig(num_hidden_layers=2, patch_size=56, **sizes)).save_pretrained(folder)
    hf.ViTImageProcessorPil().save_pretrained(folder)


def save_detr(folder: str) -> None:
    backbone = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4)
    half = {"layers": 1, "ffn_dim": 16, "attention_heads": 2}
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in half.items()}
    config = hf.DetrConfig(backbone_config=backbone, d_model=16, init_std=0.3, **sizes)
    hf.DetrForObjectDetection(config).save_pretrained(folder)
    hf.DetrImageProcessorPil().save_pretrained(folder)


def save_spotter(file: str) -> None:
    model, photo = seeded_spotter(tiny_spotter.SIZES), decode(new_sign())
    fit_scores(model, tiny_spotter.SPEC, photo, tiny_spotter.WORDS, tiny_spotter.BLANK)
    torch.save({"model": model.state_dict()}, file)


def save_vinvl(file: str, labels: str) -> None:
    torch.save(seeded_checkpoint(tiny_vinvl.SIZES), file)
    names = {"label_to_idx": tiny_vinvl.LABELS, "attribute_to_idx": tiny_vinvl.ATTRIBUTES}
    tables = {key: {name: n for n, name in enumerate(own, 1)} for key, own in names.items()}
    Path(labels).write_text(json.dumps(tables))


if __name__ == "__main__":
    torch.manual_seed(0)
    save_vit("tiny-vit")
    save_detr("tiny-detr")
    save_spotter("spotter.pth")
    save_vinvl("vinvl.pth", "labels.json")
    save_phobert(Path("tiny-phobert"))
    save_tiny_t5(Path("tiny-t5"))
