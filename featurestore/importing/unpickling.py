"""Reads pickled dictionaries of arrays and tensors, and runs nothing that they name.

Even NumPy's own classes trust a pickle to describe their memory. So a pickle gets only the
stand-ins here, which make arrays of plain numbers or text from bytes. PyTorch is not needed.
"""

import io
import math
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from featurestore.importing.found import BadFeatureFile

_TYPE = re.compile(r"[biufSUO][0-9]+")
_FLOATS = re.compile(rb"(?:G.{8})*+", re.DOTALL)  # a run of pickled floats
_BFLOAT = "bfloat16"
_STORAGES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "BFloat16": _BFLOAT,
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
# A small pickle can mention one list or array without end.
_MAX_NUMBERS = 1 << 25
_OBJECT_COST = 16


def read_npy(data: bytes) -> Any:
    """What `numpy.save` was given, in dictionaries, lists, scalars and arrays of numbers."""
    file = io.BytesIO(data)
    try:
        major, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        if not read_header(file)[2].hasobject:
            raise BadFeatureFile("it holds a plain array, not a dictionary of features")
        return _plain(_Unpickler(file).load())
    except BadFeatureFile:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise BadFeatureFile("it is damaged, cut short or not a .npy file") from error


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        if not _TYPE.fullmatch(code):
            raise BadFeatureFile(f"it holds an array of the unknown type {code[:20]!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, by_columns, data = state
        if kind.dtype.hasobject:
            self.value = np.fromiter(data, object, len(data)).reshape(shape)
        else:
            numbers = np.frombuffer(data, kind.dtype)
            self.value = numbers.reshape(shape, order="F" if by_columns else "C")


def _scalar(kind: _Type, data: bytes) -> Any:
    return np.frombuffer(data, kind.dtype).item() if data else ""


def _storage(data: bytes) -> _Array:
    """PyTorch's first format: three headers, a description and a list of keys, then the numbers."""
    file = io.BytesIO(data)
    *_, (_, kind, *_), _ = [_Unpickler(file).load() for _ in range(5)]
    numbers = memoryview(data)[file.tell() + 8 :]  # after their count
    if kind == _BFLOAT:
        return _Array((np.frombuffer(numbers, "<u2").astype(np.uint32) << 16).view(np.float32))
    if kind not in _STORAGES.values():
        raise ValueError(kind)
    return _Array(np.frombuffer(numbers, kind))


def _tensor(storage: _Array, offset: int, shape: Any, strides: Any, *_: object) -> _Array:
    numbers = storage.value
    if numbers.dtype.kind not in "biuf":
        raise ValueError(numbers.dtype)
    if math.prod(shape) == 0:
        return _Array(np.empty(shape, numbers.dtype))
    last = offset + sum((side - 1) * step for side, step in zip(shape, strides, strict=True))
    if min(offset, last, *shape, *strides) < 0 or last >= numbers.size:
        raise ValueError("the tensor lies outside its storage")
    steps = [step * numbers.itemsize for step in strides]
    return _Array(np.ndarray(shape, numbers.dtype, numbers, offset * numbers.itemsize, steps))


_ALLOWED: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": dict,
    "numpy.dtype": _Type,
    "numpy.ndarray": lambda: None,  # only ever named, as an argument of the next
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": _scalar,
    "torch.Size": tuple,
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        # `pickle` would reserve whatever lengths and slots a damaged file asks for.
        start, data = file.tell(), file.getvalue()
        for count, (code, argument, _) in enumerate(pickletools.genops(file)):
            if code.name.endswith("PUT") and int(argument or 0) > count + 1:
                raise ValueError(argument)
            if code.name == "BINFLOAT" and (run := _FLOATS.match(data, file.tell())):
                file.seek(run.end())  # features may be lists, and each step here is slow
        super().__init__(io.BytesIO(data[start : file.tell()]))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and (kind := _STORAGES.get(name.removesuffix("Storage"))):
            return kind
        allowed = _ALLOWED.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if allowed is None:
            called = f"{module}.{name}"[:80]
            raise BadFeatureFile(f"it would run {called!r}, and no code from a file is run")
        # A pickle can set attributes of what it is given, so it gets nothing that outlives it.
        return lambda *args: allowed(*args)

    def persistent_load(self, description: Any) -> Any:
        return description


def _plain(root: Any) -> Any:
    """Without the stand-ins. Arrays of text or objects become lists."""
    spent = 0

    def convert(value: Any) -> Any:
        nonlocal spent
        sides = value.value.shape if isinstance(value, _Array) else ()
        spent += _OBJECT_COST + math.prod(side or 1 for side in sides)
        if spent > _MAX_NUMBERS:
            raise BadFeatureFile(f"it holds more than {_MAX_NUMBERS} numbers")
        if isinstance(value, _Array):
            return (
                value.value if value.value.dtype.kind in "biuf" else convert(value.value.tolist())
            )
        if isinstance(value, list) and set(map(type, value)) == {float}:
            spent += len(value)
            return value
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        return list(map(convert, value)) if isinstance(value, list | tuple) else value

    return convert(root)
