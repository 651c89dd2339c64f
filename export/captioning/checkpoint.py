"""A captioner in PyTorch, and the folder that training leaves it in."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import save_file

from export.captioning.model import CaptionModel
from export.checkpoint_file import load_strictly, read_checkpoint
from signqa.backends.graph import Array
from signqa.bundle import Recipe, read_spec
from signqa.captioning.inputs import NodeBuilder
from signqa.captioning.language import word_states
from signqa.captioning.spec import SPEC, Spec
from signqa.captioning.vectors import WordVectors
from signqa.errors import SignqaError, reason
from signqa.language.phobert import PieceTokenizer

_WEIGHTS, _RECIPE, _ENCODER = "captioner.safetensors", "recipe.json", "encoder"


@dataclass(frozen=True)
class Language:
    """PhoBERT, which stays frozen."""

    encoder: Any
    tokenizer: PieceTokenizer

    @torch.no_grad()
    def states(self, ids: Array) -> Array:
        row = torch.as_tensor(ids, device=self.encoder.device)[None]
        states: Array = self.encoder(row).last_hidden_state[0].cpu().numpy()
        return states


@dataclass(frozen=True)
class Trained:
    model: CaptionModel
    recipe: Recipe
    vectors: WordVectors | None = None
    language: Language | None = None

    @property
    def builder(self) -> NodeBuilder:
        own = self.language
        language = partial(word_states, own.tokenizer, own.states) if own else None
        return NodeBuilder(self.model.spec, self.vectors, language)

    def files(self) -> dict[str, bytes]:
        """All that serving needs, but for the weights."""
        return {
            **(self.vectors.files() if self.vectors else {}),
            **(self.language.tokenizer.files() if self.language else {}),
            SPEC: self.model.spec.model_dump_json().encode(),
        }

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_file(self.model.state_dict(), folder / _WEIGHTS)
        if self.language:
            self.language.encoder.save_pretrained(folder / _ENCODER)
        for name, content in {_RECIPE: json.dumps(self.recipe).encode(), **self.files()}.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / SPEC).is_file() or not (folder / _WEIGHTS).is_file():
            raise SignqaError(f"{folder} holds no finished run of `signqa train hstfg|phonostfg`")
        spec = read_spec(Spec, folder / SPEC)
        try:
            recipe = json.loads((folder / _RECIPE).read_bytes())
            vectors = WordVectors.load(folder.joinpath) if spec.vector_width else None
            language = _load_language(folder) if spec.language_width else None
        except (ValueError, EOFError) as error:
            raise SignqaError(f"{folder} is damaged: {reason(error)}") from error
        model = load_strictly(CaptionModel(spec), read_checkpoint(folder / _WEIGHTS), folder)
        return cls(model, recipe, vectors, language)


def _load_language(folder: Path) -> Language:
    from export.phobert import load_weights  # transformers is slow to import

    return Language(load_weights(str(folder / _ENCODER)), PieceTokenizer.load(folder.joinpath))
