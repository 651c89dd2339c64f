"""ONNX Runtime, with every input and output bound, so that arrays can stay on the device."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from signqa.backends.base import NO_MEMORY, Array, DeviceArray, Feed, OutOfMemory, Port
from signqa.backends.cuda import import_onnxruntime
from signqa.backends.small_graphs import fill_graph, scatter_graph
from signqa.errors import BadBundle, DeviceUnavailable, reason
from signqa.runtime import Runtime

onnxruntime = import_onnxruntime()

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_registering = threading.Lock()


@dataclass(frozen=True)
class OrtArray:
    value: Any  # the OrtValue that owns the memory
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class OrtSession:
    """Raises unless the graph will really run on the runtime's device."""

    def __init__(
        self,
        path: Path,
        model: bytes | None,
        runtime: Runtime,
        threads: int,
        config: Mapping[str, str],
    ) -> None:
        """`model`, if given, stands in for the file's content."""
        self._runtime = runtime
        self.fixed_shapes = runtime.on_gpu
        self._device = "cuda" if runtime.on_gpu else "cpu"
        self._session = _load(path, model, runtime, threads, config)
        self.inputs = {
            port.name: Port(_dtype(port.type), tuple(port.shape))
            for port in self._session.get_inputs()
        }
        self._outputs = {port.name: _dtype(port.type) for port in self._session.get_outputs()}

    def run(
        self, feed: Feed, keep: Collection[str] = (), into: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        into = into or {}
        binding = self._session.io_binding()
        try:
            for name, value in feed.items():
                if isinstance(value, OrtArray):
                    binding.bind_input(name, *self._place(value))
                else:
                    binding.bind_cpu_input(name, np.asarray(value, self.inputs[name].dtype, "C"))
            for name in self._outputs:
                if name in into:
                    binding.bind_output(name, *self._place(into[name]))
                else:
                    binding.bind_output(name, self._device if name in keep else "cpu")
            self._session.run_with_iobinding(binding)
        except Exception as error:  # ONNX Runtime's errors share no base class
            if NO_MEMORY.search(str(error)):
                raise OutOfMemory(reason(error)) from None
            raise
        values = zip(self._outputs.items(), binding.get_outputs_as_ortvaluevector(), strict=True)
        return {
            name: _kept(value, dtype) if name in keep else value.numpy()
            for (name, dtype), value in values
            if name not in into
        }

    def zeros(self, name: str, shape: Sequence[int]) -> OrtArray:
        dtype = self.inputs[name].dtype
        if not self.fixed_shapes:  # the system gives these pages only once they are written to
            return _kept(onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype)), dtype)
        # A graph's output comes from the arena, so it counts against the limit.
        feed = {"value": np.zeros(1), "shape": np.array(shape)}
        made: OrtArray = _helper(self._runtime, fill_graph(dtype.name)).run(feed, {"out"})["out"]
        return made

    def put(self, target: Any, rows: Array, values: Array | DeviceArray) -> None:
        shape = len(rows), *values.shape[1:]
        first = replace(values, shape=shape) if isinstance(values, OrtArray) else values
        feed = {"target": target, "rows": rows[:, None], "values": first}
        _helper(self._runtime, scatter_graph(target.dtype.name)).run(feed, into={"out": target})

    def _place(self, array: OrtArray) -> tuple[Any, ...]:
        return self._device, 0, array.dtype, array.shape, array.value.data_ptr()


@cache
def _helper(runtime: Runtime, graph: bytes) -> OrtSession:
    return OrtSession(Path(__file__), graph, runtime, 1, {})


def _kept(value: Any, dtype: np.dtype[Any]) -> OrtArray:
    return OrtArray(value, dtype, tuple(value.shape()))


def _load(
    path: Path, model: bytes | None, runtime: Runtime, threads: int, config: Mapping[str, str]
) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Shapes differ from call to call, so a memory plan for each would only pile up.
    options.enable_mem_pattern = False
    entries = {"session.force_spinning_stop": "1", **config}
    if model:
        entries["session.model_external_initializers_file_folder_path"] = str(path.parent)
    providers: list[Any] = [_CPU]
    if runtime.on_gpu:
        onnxruntime.set_default_logger_severity(4)  # a failure is reported below, in one line
        entries["session.use_env_allocators"] = "1"
        providers.insert(0, (_CUDA, _cuda_options(runtime)))
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    try:
        if runtime.on_gpu:
            with _registering:
                _share_gpu_arena(runtime.gpu_bytes)
        session = onnxruntime.InferenceSession(
            model or path, options, providers, enable_fallback=False
        )
    except Exception as error:
        kind, device = (DeviceUnavailable, "cuda") if runtime.on_gpu else (BadBundle, "cpu")
        raise kind(f"cannot load {path} on {device}: {reason(error)}") from error
    if runtime.on_gpu and session.get_providers()[0] != _CUDA:
        raise DeviceUnavailable("device cuda: ONNX Runtime could not start its CUDA provider")
    return session


def _cuda_options(runtime: Runtime) -> dict[str, str]:
    return {
        # The default times every algorithm again whenever a shape changes.
        "cudnn_conv_algo_search": "HEURISTIC",
        "use_tf32": "0" if runtime.precision == "fp32" else "1",
    }


@cache
def _share_gpu_arena(limit: int | None) -> None:
    """One arena for all of the process's graphs. A session's own limit would count it alone."""
    kind, memory = onnxruntime.OrtAllocatorType, onnxruntime.OrtMemType
    device = onnxruntime.OrtMemoryInfo("Cuda", kind.ORT_ARENA_ALLOCATOR, 0, memory.DEFAULT)
    arena = onnxruntime.OrtArenaCfg({"max_mem": limit or 0})
    onnxruntime.create_and_register_allocator_v2(_CUDA, device, {}, arena)


def _dtype(name: str) -> np.dtype[Any]:
    element = name.removeprefix("tensor(").removesuffix(")")
    return np.dtype("float32" if element == "float" else element)
