"""Where and how graphs run. None of it is part of a fingerprint."""

from dataclasses import dataclass
from typing import Literal, get_args

from signqa.errors import BadSetting

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "fp16", "int8"]
Backend = Literal["onnx", "torch"]


@dataclass(frozen=True)
class Runtime:
    device: str = "auto"
    precision: str = "auto"
    backend: str = "onnx"

    def __post_init__(self) -> None:
        for name, kind in ("device", DeviceName), ("precision", Precision), ("backend", Backend):
            check_choice(name, getattr(self, name), get_args(kind))


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise BadSetting(f"the {name} must be one of {', '.join(choices)}, not {value!r}")


AUTO, CPU = Runtime(), Runtime("cpu")
