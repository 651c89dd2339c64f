"""A T5 answerer with all that export needs, and the folder that training leaves it in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from transformers import T5Config

from export.checkpoint_file import load_strictly, read_checkpoint, write_checkpoint
from export.options import CHECKPOINT
from export.pretrained import loading
from export.t5.checkpoint_t5 import t5_for
from export.t5.model import T5Answerer
from export.t5.model_kinds import MODELS
from export.vision_checkpoint import Checkpoint
from signqa.bundle import MANIFEST, Recipe, read_spec
from signqa.errors import SignqaError
from signqa.features import Needs
from signqa.generating.inputs import InputBuilder

_CARD, _WEIGHTS = "answerer.json", "weights.pt"


class _Card(BaseModel):
    t5: dict[str, Any]
    sizes: dict[str, int]
    needs: dict[str, str | None]
    recipe: Recipe


@dataclass(frozen=True)
class Trained:
    """`vit` is the one that a public checkpoint was trained with. `needs` does not name it yet."""

    model: T5Answerer
    inputs: InputBuilder
    needs: Needs
    recipe: Recipe = field(default_factory=dict)
    vit: Checkpoint | None = None

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_checkpoint(self.model.state_dict(), folder / _WEIGHTS)
        config = self.model.t5.config.to_dict() | {"_name_or_path": ""}
        card = _Card(t5=config, sizes=self.model.sizes, needs=dict(self.needs), recipe=self.recipe)
        # The card comes last, and marks the folder as finished.
        files = self.inputs.files() | {_CARD: card.model_dump_json(indent=2).encode()}
        for name, content in files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        check_finished(folder)
        card = read_spec(_Card, folder / _CARD)
        weights = read_checkpoint(folder / _WEIGHTS)
        with loading(str(folder)):
            inputs = InputBuilder.load(folder.joinpath)
            t5 = t5_for(T5Config.from_dict(card.t5), weights, "t5.")
            model = MODELS[inputs.spec.kind](t5, inputs.spec, **card.sizes)
        return cls(load_strictly(model, weights, folder), inputs, card.needs, card.recipe)


def check_finished(folder: Path) -> None:
    if (folder / _CARD).is_file():
        return
    if (folder / MANIFEST).exists():
        cause = "it is a bundle, not the folder of a T5's training"
    elif (folder / CHECKPOINT).exists():
        cause = "its training is not finished: resume it, or end it with --epochs set to those done"
    else:
        cause = "`signqa train` did not make it"
    raise SignqaError(f"cannot load {folder}: {cause}")
