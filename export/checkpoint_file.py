"""Researchers' checkpoint files: read without running their code, and loaded strictly."""

import argparse
import collections
import hashlib
import json
import re
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from signqa.errors import SignqaError

Model = TypeVar("Model", bound=nn.Module)

_SCALAR, _ARRAY = np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]
# Plain data that trainers save beside the weights: a best score, arguments, a schedule's steps.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    collections.defaultdict,
    np.dtype,
    np.ndarray,
    *{type(np.dtype(code)) for code in "?bBhHiIlLefd"},
    _SCALAR,
    _ARRAY,
    (_SCALAR, "numpy.core.multiarray.scalar"),  # as NumPy 1 names them
    (_ARRAY, "numpy.core.multiarray._reconstruct"),
]


def read_checkpoint(path: Path, *under: str) -> dict[str, Tensor]:
    """The weights under the first of those keys that the file has, or else at its top."""
    try:
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_HARMLESS):
            found: Any = (
                load_file(path)
                if path.suffix == ".safetensors"
                else torch.load(path, map_location="cpu", weights_only=True)
            )
    except Exception as error:  # a damaged pickle can raise anything
        raise SignqaError(f"cannot load {path}: {_cause(error)}") from error
    if not isinstance(found, Mapping):
        raise SignqaError(f"cannot load {path}: it holds a {type(found).__name__}, not weights")
    table: Any = next((found[key] for key in under if isinstance(found.get(key), Mapping)), found)
    weights = {
        str(name).removeprefix("module."): value
        for name, value in table.items()
        if isinstance(value, Tensor)
    }
    if not weights:
        places = "".join(f"under {key!r} or " for key in under)
        raise SignqaError(f"{path} has no weights {places}at its top; it has {_some(table)}")
    return weights


def write_checkpoint(state: Mapping[str, Any], path: Path) -> None:
    """A failure or a kill leaves the old file. The next write replaces what a kill left."""
    part = path.with_suffix(".part")
    try:
        torch.save(state, part)
    except RuntimeError as error:  # PyTorch does not pass on the system's error
        part.write_bytes(b"")
        raise SignqaError(f"cannot write {path}: the disk may be full") from error
    part.replace(path)


def load_strictly(
    model: Model, weights: Mapping[str, Tensor], source: object, unused: str | None = None
) -> Model:
    """A model that was made on the meta device takes the weights themselves."""
    own = model.state_dict()
    check_weights(own, weights, source, unused)
    empty = any(tensor.is_meta for tensor in own.values())
    model.load_state_dict({name: weights[name].to(own[name].dtype) for name in own}, assign=empty)
    return model.eval()


def check_weights(
    own: Mapping[str, Tensor], weights: Mapping[str, Tensor], source: object, unused: str | None
) -> None:
    """`unused` matches the names of weights that the file may hold and the model lack."""
    shared = own.keys() & weights.keys()
    refuse_faults(
        source,
        missing=own.keys() - shared,
        unexpected=[x for x in weights.keys() - shared if not (unused and re.search(unused, x))],
        misshapen=[
            f"{name} ({_shape(weights[name])}, not {_shape(own[name])})"
            for name in shared
            if weights[name].shape != own[name].shape
        ],
        broken=[name for name in shared if not weights[name].isfinite().all()],
    )


def refuse_faults(
    source: object,
    missing: Collection[str],
    unexpected: Collection[str],
    misshapen: Collection[str],
    broken: Collection[str],
) -> None:
    faults = {
        "missing": missing,
        "unexpected": unexpected,
        "of the wrong shape": misshapen,
        "with NaN or infinity": broken,
    }
    if found := [
        f"{len(x)} weights {fault}, such as {_some(x)}" for fault, x in faults.items() if x
    ]:
        raise SignqaError(f"{source} has {'; '.join(found)}")


def weights_digest(model: nn.Module, settings: object) -> str:
    """Stands for the weights and for `settings`, which are anything that JSON can hold."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name, weights in sorted(model.state_dict().items()):
        digest.update(name.encode())
        digest.update(weights.contiguous().numpy().data)
    return digest.hexdigest()


def _cause(error: Exception) -> str:
    """PyTorch's own message runs to a page, and suggests loading the file unsafely."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return error.strerror
    if called := re.search(r"GLOBAL (\S+)", str(error)):
        return f"it would run {called[1]}, and no code from a checkpoint is run"
    return "it is damaged, cut short or not a PyTorch checkpoint"


def _some(names: Collection[Any]) -> str:
    return ", ".join(sorted(map(str, names))[:3]) or "nothing"


def _shape(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape)) or "a scalar"
