"""A trained fusing transformer's folder. It needs no download to be opened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModel

from export.checkpoint_file import load_strictly, read_checkpoint
from export.fusing.model import FusingTransformer
from export.pretrained import loading
from signqa.bundle import Recipe
from signqa.errors import SignqaError
from signqa.fusing.inputs import InputBuilder

_WEIGHTS, _ORIGIN = "model.safetensors", "origin.json"


class Origin(BaseModel):
    needs: dict[str, str | None]
    recipe: Recipe


@dataclass(frozen=True)
class Trained:
    model: FusingTransformer
    inputs: InputBuilder
    origin: Origin

    def save(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)
        save_file(self.model.state_dict(), folder / _WEIGHTS)
        files = self.inputs.files() | {_ORIGIN: self.origin.model_dump_json().encode()}
        for name, content in files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / _ORIGIN).is_file():
            raise SignqaError(f"{folder} holds no finished run of `signqa train mft`")
        models: Any = AutoModel
        with loading(str(folder)):
            inputs = InputBuilder.load(folder.joinpath)
            origin = Origin.model_validate_json((folder / _ORIGIN).read_bytes())
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            config.num_hidden_layers = max(pair.text for pair in inputs.spec.pairs)
            encoder = models.from_config(config, attn_implementation="eager", dtype=torch.float32)
        model = FusingTransformer(encoder, inputs.spec, inputs.tokenizer.pad)
        load_strictly(model, read_checkpoint(folder / _WEIGHTS), folder / _WEIGHTS)
        return cls(model, inputs, origin)
