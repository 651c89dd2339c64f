"""The resumable training loop that every trainer shares."""

import random
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from signqa.bundle import Recipe
from signqa.errors import SignqaError

_WARM_UP = 0.03
_DECAY = 0.7


@dataclass(frozen=True)
class Run:
    """`folder` holds the checkpoint. A run pauses after `minutes`, and resumes if rerun."""

    folder: Path
    seed: int
    rounds: int
    examples: int  # a round
    minutes: float | None = None

    @property
    def recipe(self) -> Recipe:
        return {"seed": self.seed, "rounds": self.rounds, "examples": self.examples}


def mixed_precision() -> torch.autocast:
    """bfloat16 halves the time on processors that have it, and is far slower on the others."""
    return torch.autocast("cpu", enabled=bool(torch.cpu.get_capabilities().get("avx512_bf16")))


def fit(
    model: torch.nn.Module,
    groups: list[dict[str, Any]],
    losses: Callable[[int, random.Random], Iterable[torch.Tensor]],
    run: Run,
) -> bool:
    """Steps once per loss that `losses(round, rng)` yields; returns whether all rounds are done.

    Each round is seeded by its number, so a resumed run ends with the same weights.
    """
    rates = [group["lr"] for group in groups]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    checkpoint = run.folder / "checkpoint.pt"
    run.folder.mkdir(parents=True, exist_ok=True)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        if saved["seed"] != run.seed or saved["done"] > run.rounds:
            raise SignqaError(
                f"{run.folder} holds {saved['done']} rounds from seed {saved['seed']}: "
                "resume with that seed and at least as many rounds, or use another folder"
            )
        if saved["model"].keys() != model.state_dict().keys():
            raise SignqaError(f"{checkpoint} is of another kind of model: use another folder")
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]
    started = time.monotonic()
    while done < run.rounds:
        progress = (done + 0.5) / run.rounds
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, progress / _WARM_UP, (1 - progress) / _DECAY)
        rng = random.Random(f"{run.seed} {done}")
        torch.manual_seed(rng.getrandbits(32))
        model.train()
        seen = []
        for loss in losses(done, rng):
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            seen.append(loss.item())
        done += 1
        state = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
        torch.save({**state, "seed": run.seed, "done": done}, checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        minutes = (time.monotonic() - started) / 60
        print(
            f"round {done}/{run.rounds}  loss {fmean(seen):.3f}  {minutes:.1f} min", file=sys.stderr
        )
        if run.minutes is not None and minutes >= run.minutes:
            break
    model.eval()
    return done == run.rounds
