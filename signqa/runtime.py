"""Where and how graphs run. None of it is part of a fingerprint."""

from dataclasses import dataclass
from typing import Literal, get_args

from signqa.backends import cuda
from signqa.errors import BadSetting, DeviceUnavailable

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "fp16", "bf16", "int8"]
Backend = Literal["onnx", "torch"]


@dataclass(frozen=True)
class Runtime:
    device: str = "auto"
    precision: str = "auto"
    backend: str = "onnx"
    gpu_memory: float | None = None  # GiB, for all of a process's graphs

    def __post_init__(self) -> None:
        for name, kind in ("device", DeviceName), ("precision", Precision), ("backend", Backend):
            check_choice(name, getattr(self, name), get_args(kind))
        if self.precision == "bf16" and self.backend != "torch":
            raise BadSetting("the precision bf16 needs --backend torch")

    @property
    def on_gpu(self) -> bool:
        """Whether graphs run on a GPU in this process. Raises if they must and cannot."""
        if self.device == "cuda" and (cause := cuda.obstacle(self.backend)):
            raise DeviceUnavailable(f"device cuda: {cause}")
        return self.device != "cpu" and cuda.usable(self.backend)

    @property
    def chosen_precision(self) -> str:
        """With `auto` settled."""
        if self.precision != "auto":
            return self.precision
        if not self.on_gpu:
            return "fp32" if self.backend == "torch" else "int8"
        return "bf16" if self.backend == "torch" and cuda.has_bf16() else "fp16"

    @property
    def gpu_bytes(self) -> int | None:
        return int(self.gpu_memory * 2**30) if self.gpu_memory else None


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise BadSetting(f"the {name} must be one of {', '.join(choices)}, not {value!r}")


AUTO, CPU = Runtime(), Runtime("cpu")
