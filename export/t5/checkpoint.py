"""Loads any T5 answerer: one that we trained, a public checkpoint, or a plain T5."""

from pathlib import Path

from export.pretrained import short_name
from export.t5.checkpoint_public import Bases, load_public
from export.t5.checkpoint_t5 import load_t5, load_tokenizer
from export.t5.checkpoint_trained import Trained
from export.t5.model import T5Answerer
from signqa.errors import SignqaError
from signqa.generating.inputs import InputBuilder, InputSpec

__all__ = ["Bases", "Trained", "load_checkpoint"]


def load_checkpoint(source: str, kind: str | None = None, bases: Bases | None = None) -> Trained:
    """A public checkpoint is a file, and needs its `kind`. A plain T5's kind is `text`."""
    path = Path(source)
    if path.is_file():
        if kind in (None, "text"):
            raise SignqaError(f"{source} is a file: export it as latr, prestu, sal or blip2")
        return load_public(path, str(kind), bases or Bases())
    if path.is_dir() and not (path / "config.json").exists():
        trained = Trained.load(path)
        if kind not in (None, own := trained.inputs.spec.kind):
            raise SignqaError(f"{source} holds a {own} model, not a {kind} model")
        return trained
    if kind not in (None, "text"):
        raise SignqaError(
            f"{source} is neither a checkpoint file nor a folder from `signqa train {kind}`"
        )
    spec = InputSpec(kind="text", vision=False)
    model = T5Answerer(load_t5(source), spec).eval()
    inputs = InputBuilder(spec, load_tokenizer(source, "text"))
    return Trained(model, inputs, {}, {"model": short_name(source)})
