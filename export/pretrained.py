"""Loads transformers' checkpoints strictly, from the hub or a folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig
from transformers.utils import logging

from export.checkpoint_file import refuse_faults
from signqa.errors import SignqaError, reason


def load_config(source: str, *model_types: str) -> Any:
    if Path(source).is_file() or (source.startswith((".", "/")) and not Path(source).is_dir()):
        raise SignqaError(f"cannot load {source}: it is not a folder")
    with loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if config.model_type not in model_types:
        wanted = " or ".join(model_types)
        raise SignqaError(f"{source} is a {config.model_type} model, not a {wanted} model")
    return config


def load_model(source: str, model_class: Any, unused: str, **options: Any) -> Any:
    """`unused` matches the names of weights that the file may hold and the model lack.

    With a `config` and a `state_dict`, the `source` only names them in errors.
    """
    with loading(source):
        model, found = model_class.from_pretrained(
            None if "state_dict" in options else source,
            dtype=torch.float32,
            attn_implementation="eager",
            weights_only=True,
            ignore_mismatched_sizes=True,  # named below
            output_loading_info=True,
            **options,
        )
    # Left alone, transformers fills the gaps with random weights, which would pass every check.
    refuse_faults(
        source,
        missing=found["missing_keys"],
        unexpected=[name for name in found["unexpected_keys"] if not re.search(unused, name)],
        misshapen=[name for name, *_ in found["mismatched_keys"]],
        broken=[name for name, x in model.named_parameters() if not x.isfinite().all()],
    )
    return model.eval()


def short_name(source: str) -> str:
    """For a recipe: a bundle may be shared, and should not tell where its maker's files lay."""
    return Path(source).resolve().name if Path(source).exists() else source


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Quietens transformers, and turns any failure into one line."""
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except Exception as error:  # the hub, JSON and each format of weights fail in their own ways
        raise SignqaError(f"cannot load {source}: {reason(error)}") from error
