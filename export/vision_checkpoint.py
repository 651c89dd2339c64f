"""Loads transformers' vision checkpoints strictly, from the hub or a folder."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, PreTrainedModel
from transformers.utils import logging

from signqa.errors import SignqaError

# From a transformers model and its normalised input to the outputs that the stage expects.
Outputs = Callable[[Any, Tensor], tuple[Tensor, ...]]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    model: PreTrainedModel
    processor: Any  # transformers' image processor, in its Pillow form

    def digest(self) -> str:
        """Stands for the weights and every setting that the graph is built from."""
        config = self.model.config.to_dict()
        for name in ("_name_or_path", "transformers_version"):
            config.pop(name, None)
        digest = hashlib.sha256(json.dumps([config, self.normalisation], sort_keys=True).encode())
        for name, weights in sorted(self.model.state_dict().items()):
            digest.update(name.encode())
            digest.update(weights.contiguous().numpy().data)
        return digest.hexdigest()

    @property
    def normalisation(self) -> tuple[float, Any, Any]:
        """The factor, mean and deviation that turn RGB bytes into the model's input."""
        settings = self.processor
        factor = settings.rescale_factor if settings.do_rescale else 1
        if not settings.do_normalize:
            return factor, 0, 1
        return factor, settings.image_mean, settings.image_std


def load_config(source: str, model_type: str) -> Any:
    if Path(source).is_file() or (source.startswith((".", "/")) and not Path(source).is_dir()):
        raise SignqaError(f"cannot load {source}: it is not a folder")
    with _loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if config.model_type != model_type:
        raise SignqaError(f"{source} is a {config.model_type} model, not a {model_type} model")
    return config


def load_checkpoint(
    source: str, model_class: Any, processor_class: Any, unused: str, **options: Any
) -> Checkpoint:
    """`unused` matches the names of weights that the file may hold and the model lack."""
    with _loading(source):
        processor = processor_class.from_pretrained(source)
        model, found = model_class.from_pretrained(
            source,
            dtype=torch.float32,
            attn_implementation="eager",
            weights_only=True,
            ignore_mismatched_sizes=True,  # named below
            output_loading_info=True,
            **options,
        )
    # Left alone, transformers fills the gaps with random weights, which would pass every check.
    faults = {
        "missing": found["missing_keys"],
        "of the wrong shape": [name for name, *_ in found["mismatched_keys"]],
        "unexpected": [name for name in found["unexpected_keys"] if not re.search(unused, name)],
    }
    for fault, names in faults.items():
        if names:
            examples = ", ".join(sorted(names)[:3])
            raise SignqaError(f"{source} has {len(names)} weights {fault}, such as {examples}")
    name = Path(source).resolve().name if Path(source).is_dir() else source
    return Checkpoint(name, model.eval(), processor)


@contextmanager
def _loading(source: str) -> Iterator[None]:
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except Exception as error:  # the hub, JSON and each format of weights fail in their own ways
        raise SignqaError(f"cannot load {source}: {' '.join(str(error).split())}") from error
