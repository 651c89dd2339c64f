"""The resumable training loops: `fit` on one CPU process, and `fit_batches` through accelerate."""

import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState

from signqa.batching import batches as in_batches
from signqa.cli.output import with_progress
from signqa.errors import DeviceUnavailable
from training.rounds import Rounds, Run

__all__ = [
    "Hardware",
    "Run",
    "fit",
    "fit_batches",
    "mixed_precision",
    "shuffled_batches",
    "warm_then_decay",
]

Item = TypeVar("Item")
Schedule = Callable[[float], float]  # from the share of the run that is done to a factor on rates

_DECAY = 0.7
_SORTED_BATCHES = 32
_VALIDATION_WAIT = timedelta(hours=4)  # the other processes wait while the first validates


def warm_then_decay(warm_up: float = 0.03) -> Schedule:
    return lambda progress: min(1, progress / warm_up, (1 - progress) / _DECAY)


def _cpu_has_bf16() -> bool:
    """bfloat16 halves the time on processors that have it, and is far slower on the others."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision() -> torch.autocast:
    return torch.autocast("cpu", enabled=_cpu_has_bf16())


def fit(
    model: torch.nn.Module,
    groups: list[dict[str, Any]],
    losses: Callable[[int, random.Random], Iterable[torch.Tensor]],
    run: Run,
) -> bool:
    """Steps once per loss that `losses(round, rng)` yields; returns whether all rounds are done."""
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    set_rates = _scheduler(optimiser, warm_then_decay())
    rounds = Rounds(run, model, optimiser)
    for rng in rounds:
        set_rates((rounds.done + 0.5) / run.rounds)
        seen = []
        for loss in losses(rounds.done, rng):
            torch.autograd.backward(loss)
            _step(model, optimiser)
            seen.append(loss.item())
        rounds.end(fmean(seen))
        if rounds.out_of_time:
            break
    model.eval()
    return rounds.finished


@dataclass(frozen=True)
class Hardware:
    """`micro_batch` is the most examples that one process holds at once."""

    device: str = "auto"
    mixed: str = "auto"
    micro_batch: int = 16

    def accelerator(self) -> Any:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise DeviceUnavailable("device cuda: PyTorch finds no GPU")
        on_cpu, mixed = self.device == "cpu" or not torch.cuda.is_available(), self.mixed
        if mixed == "auto":  # never float16, in which T5 overflows
            fast = _cpu_has_bf16() if on_cpu else torch.cuda.is_bf16_supported(False)
            mixed = "bf16" if fast else "no"
        AcceleratorState._reset_state()  # or a process's first run would decide for all
        handlers = [
            InitProcessGroupKwargs(timeout=_VALIDATION_WAIT),
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ]
        return Accelerator(cpu=on_cpu, mixed_precision=mixed, kwargs_handlers=handlers)


def fit_batches(
    model: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    batches: Callable[[int, random.Random], Sequence[Sequence[Item]]],
    collate: Callable[[Sequence[Item]], Mapping[str, Any]],
    run: Run,
    hardware: Hardware,
    schedule: Schedule | None = None,
    validate: Callable[[], float] | None = None,
) -> bool:
    """Steps once per batch of `batches(round, rng)`; returns whether all rounds are done.

    `model(**collate(items))` is the items' mean loss. Processes share each batch, so their number
    does not change the steps, and only the first returns. A finished model is on the CPU, with the
    weights that `validate` scored highest.
    """
    accelerator = hardware.accelerator()
    first, rank = accelerator.is_main_process, accelerator.process_index
    set_rates = _scheduler(optimiser, schedule or (lambda _: 1))
    prepared = accelerator.prepare_model(model)
    rounds = Rounds(run, model, optimiser)

    def backward(batch: Sequence[Item]) -> torch.Tensor:
        """Returns this process's part of the batch's loss."""
        own = batch[rank :: accelerator.num_processes]
        # A process without examples still takes part in averaging the gradients.
        parts = list(in_batches(own or batch[:1], hardware.micro_batch))
        total = torch.zeros((), device=accelerator.device)
        for part in parts:
            given = {n: torch.as_tensor(x, device=total.device) for n, x in collate(part).items()}
            with nullcontext() if part is parts[-1] else accelerator.no_sync(prepared):
                loss = prepared(**given) * (len(part) / len(batch) if own else 0)
                accelerator.backward(loss * accelerator.num_processes)
            total += loss.detach()
        return total

    for rng in rounds:
        steps, losses = batches(rounds.done, rng), []
        torch.manual_seed(rng.getrandbits(32) + rank)  # each process has its own dropout
        shown = with_progress(steps, len(steps), f"Round {rounds.done + 1}") if first else steps
        for number, batch in enumerate(shown):
            set_rates((rounds.done + (number + 0.5) / len(steps)) / run.rounds)
            losses.append(backward(batch))
            _step(model, optimiser)
        loss = accelerator.reduce(torch.stack(losses).mean()).item()
        model.eval()
        with torch.no_grad():
            rounds.end(loss, validate() if validate and first else None, saves=first)
        if accelerator.reduce(torch.tensor(int(rounds.out_of_time), device=accelerator.device)):
            break
    accelerator.unwrap_model(prepared, keep_fp32_wrapper=False).cpu().eval()
    accelerator.end_training()
    if not first:
        # Gloo's threads may still be letting go of tensors, and would abort a normal exit. The
        # launcher would then kill the first process before it has saved the model.
        os._exit(0)
    if rounds.finished:
        rounds.restore_best()
    return rounds.finished


def shuffled_batches(
    items: Iterable[Item],
    size: int,
    rng: random.Random,
    length: Callable[[Item], int] | None = None,
) -> list[list[Item]]:
    """With `length`, a batch's items are of like length, which saves padding."""
    pool = list(items)
    rng.shuffle(pool)
    if length:
        pool = [
            x for part in in_batches(pool, size * _SORTED_BATCHES) for x in sorted(part, key=length)
        ]
    drawn = list(in_batches(pool, size))
    rng.shuffle(drawn)
    return drawn


def _scheduler(optimiser: torch.optim.Optimizer, schedule: Schedule) -> Callable[[float], None]:
    rates = [group["lr"] for group in optimiser.param_groups]

    def set_rates(progress: float) -> None:
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * schedule(progress)

    return set_rates


def _step(model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimiser.step()
    optimiser.zero_grad()
