"""Whether this process can use a GPU, and if not, why."""

import ctypes
import io
import logging
import os
from contextlib import redirect_stdout
from functools import cache
from typing import Any

from signqa.extras import require_extra

_DRIVER = "libcuda.so.1"
_NO_DRIVER, _NO_GPU = "no NVIDIA driver is installed", "the NVIDIA driver sees no GPU"
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_OLDEST_CARD = 7, 5  # CUDA 13 has no code for older ones
_OLDEST_WITH_BF16 = 8, 0
_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_LIBRARIES = "libcudart.so.{0} libcublasLt.so.{0} libcublas.so.{0} libcurand.so.10 libcudnn.so.9"


def import_onnxruntime() -> Any:
    # Official builds report usage unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


@cache
def obstacle(backend: str) -> str | None:
    """What keeps the back end off the GPU, if anything. Without a driver, this imports nothing."""
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        return f"{_NO_DRIVER} ({_DRIVER} was not found)"
    if (status := driver.cuInit(0)) == _NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})"
        return _NO_GPU + hint
    if status:
        return f"the NVIDIA driver did not start (CUDA error {status})"
    return _torch_obstacle() if backend == "torch" else _onnx_obstacle(driver)


@cache
def usable(backend: str) -> bool:
    """For `--device auto`. A GPU that is there and cannot be used is worth a line."""
    cause = obstacle(backend)
    if cause and not cause.startswith((_NO_DRIVER, _NO_GPU)):
        logging.getLogger(__name__).warning("running on the CPU, not the GPU: %s", cause)
    return cause is None


def has_bf16() -> bool:
    """Of a usable GPU."""
    return _capability() >= _OLDEST_WITH_BF16


def _capability() -> tuple[int, ...]:
    driver = ctypes.CDLL(_DRIVER)
    return tuple(_asked(driver.cuDeviceGetAttribute, part, 0) for part in _CAPABILITY)


def _onnx_obstacle(driver: ctypes.CDLL) -> str | None:
    onnxruntime = import_onnxruntime()
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return "this build of ONNX Runtime has no CUDA support"
    needed = int(onnxruntime.cuda_version.partition(".")[0])
    if (offered := _asked(driver.cuDriverGetVersion) // 1000) < needed:
        return f"the driver supports CUDA {offered}, and ONNX Runtime needs {needed}: update it"
    if (card := _capability()) < _OLDEST_CARD:
        return "its compute capability is {}.{}, below {}.{}".format(*card, *_OLDEST_CARD)
    with redirect_stdout(io.StringIO()):  # results own standard output
        onnxruntime.preload_dlls()
    for library in _LIBRARIES.format(needed).split():
        try:
            ctypes.CDLL(library)
        except OSError:
            return f"{library} was not found: install signqa[gpu]"
    return None


def _torch_obstacle() -> str | None:
    require_extra("export", "the torch back end", "torch")
    import torch

    if torch.version.cuda is None:
        return "this build of PyTorch has no CUDA support"
    if not torch.cuda.is_available():
        return f"the driver cannot run PyTorch's CUDA {torch.version.cuda}: update it"
    return None


def _asked(function: Any, *arguments: int) -> int:
    answer = ctypes.c_int()
    function(ctypes.pointer(answer), *arguments)
    return answer.value
