"""A session on PyTorch. On a GPU, a shape that comes a second time becomes a CUDA graph."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from torch import Tensor

from signqa.backends.base import Array, DeviceArray, Feed, OutOfMemory
from signqa.backends.pytorch.device import Work, on_device, open_device, record
from signqa.backends.pytorch.operators import torch_type
from signqa.backends.pytorch.program import Plan, Program
from signqa.errors import BadBundle, DeviceUnavailable
from signqa.runtime import Runtime

_MAX_PLANS = 256
# Past either, new shapes run uncaptured: to capture again costs more than that. A replay keeps
# its inputs and outputs for good, and photos come in endless shapes.
_MAX_REPLAYS, _REPLAY_BYTES = 512, 2**31


@dataclass(frozen=True)
class TorchArray:
    tensor: Tensor
    dtype: np.dtype[Any]  # as the graph has it, and as the host gets it
    fixed: bool  # made by `zeros`, so that a CUDA graph may read it where it is

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)


@dataclass(frozen=True)
class _Replay:
    inputs: dict[str, Tensor]
    work: Work
    plan: Plan  # a CUDA graph holds the addresses of its tensors, but no references


class TorchSession:
    def __init__(self, path: Path, model: bytes | None, runtime: Runtime) -> None:
        """`model`, if given, stands in for the file's content."""
        half = torch.bfloat16 if runtime.chosen_precision == "bf16" else torch.float16
        self.fixed_shapes = runtime.on_gpu
        self._device = on_device(lambda: open_device(runtime))
        try:
            self._program = on_device(lambda: Program(path, model, self._device, half))
        except OutOfMemory as error:
            raise DeviceUnavailable(f"cannot load {path} on {self._device}: {error}") from error
        except (OSError, DecodeError) as error:
            raise BadBundle(f"cannot load {path}: {error}") from error
        self.inputs = self._program.inputs
        self._plans: dict[Hashable, Plan] = {}
        self._replays: dict[Hashable, _Replay] = {}
        self._replay_room = runtime.gpu_bytes // 16 if runtime.gpu_bytes else _REPLAY_BYTES

    def run(
        self, feed: Feed, keep: Collection[str] = (), into: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        def work() -> dict[str, Any]:
            results: dict[str, Any] = {}
            for name, tensor in self._outputs(feed).items():
                dtype = self._program.outputs[name].dtype
                if into and name in into:
                    into[name].tensor.copy_(tensor)
                elif name in keep:
                    results[name] = TorchArray(tensor.clone(), dtype, fixed=False)
                else:
                    results[name] = _to_host(tensor, dtype)
            return results

        return on_device(work)

    def zeros(self, name: str, shape: Sequence[int]) -> TorchArray:
        dtype = self.inputs[name].dtype
        kind = self._program.device_type(torch_type(dtype))
        tensor = on_device(lambda: torch.zeros(tuple(shape), dtype=kind, device=self._device))
        return TorchArray(tensor, dtype, fixed=True)

    def put(self, target: Any, rows: Array, values: Array | DeviceArray) -> None:
        def work() -> None:
            places = torch.tensor(rows, device=self._device)
            target.tensor[places] = _tensor(values, target.dtype)[: len(rows)].to(target.tensor)

        on_device(work)

    def _outputs(self, feed: Feed) -> dict[str, Tensor]:
        given = {name: _tensor(feed[name], port.dtype) for name, port in self.inputs.items()}
        fixed = {name for name, x in feed.items() if isinstance(x, TorchArray) and x.fixed}
        key = tuple((x.shape, name in fixed and x.data_ptr()) for name, x in given.items())
        if replay := self._replays.get(key):
            for name in given.keys() - fixed:
                replay.inputs[name].copy_(given[name])
            return replay.work()
        placed = {name: self._program.place(tensor) for name, tensor in given.items()}
        if (plan := self._plans.get(key)) is None:
            outputs, plan = self._program.run(placed)
            if self._program.plannable:
                self._plans[key] = plan
                if len(self._plans) > _MAX_PLANS:
                    del self._plans[next(iter(self._plans))]
            return outputs
        if not self.fixed_shapes or len(self._replays) >= _MAX_REPLAYS or self._replay_room <= 0:
            return self._program.follow(plan, placed)
        inputs = {name: x if name in fixed else x.clone() for name, x in placed.items()}
        work = record(partial(self._program.follow, plan, inputs), self._device)
        self._replays[key] = _Replay(inputs, work, self._plans.pop(key))
        outputs = work()
        held = [*outputs.values(), *(inputs[name] for name in inputs.keys() - fixed)]
        self._replay_room -= sum(tensor.nbytes for tensor in held)
        return outputs


def _tensor(value: Array | DeviceArray, dtype: np.dtype[Any]) -> Tensor:
    if isinstance(value, TorchArray):
        return value.tensor
    return torch.from_numpy(np.require(np.asarray(value), dtype, ["C", "W"]))


def _to_host(tensor: Tensor, dtype: np.dtype[Any]) -> Array:
    # The GPU writes to pinned memory directly, and PyTorch uses such memory again.
    host = torch.empty(tensor.shape, dtype=torch_type(dtype), pin_memory=tensor.is_cuda)
    return host.copy_(tensor.to(host.dtype)).numpy()
