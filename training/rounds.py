"""A run's rounds: each is seeded by its number and ends with a checkpoint."""

import random
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf, isfinite
from pathlib import Path
from typing import Any

import torch
from xxhash import xxh64_hexdigest

from export.checkpoint_file import write_checkpoint
from export.options import CHECKPOINT
from signqa.bundle import Recipe
from signqa.errors import SignqaError


@dataclass(frozen=True)
class Run:
    """`folder` holds the checkpoint. A run pauses after `minutes`, and resumes if rerun."""

    folder: Path
    seed: int
    rounds: int
    examples: int  # a round
    minutes: float | None = None
    about: Recipe = field(default_factory=dict)  # settings that a resumed run must share
    # What it learns from, by name. That must be shared too, but stays out of the recipe.
    inputs: Mapping[str, object] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return {"seed": self.seed, "rounds": self.rounds, "examples": self.examples, **self.about}


class Rounds:
    """Resumes from the run's checkpoint, if it has one, and so ends as an unbroken run does."""

    def __init__(self, run: Run, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self._run, self._model, self._optimiser = run, model, optimiser
        self._checkpoint, self._best = run.folder / CHECKPOINT, run.folder / "best.pt"
        self.done, self._best_score = 0, -inf
        inputs = {**run.inputs, "examples a round": run.examples}
        self._digests = {name: xxh64_hexdigest(ascii(x).encode()) for name, x in inputs.items()}
        if self._checkpoint.exists():
            self._resume(_load(self._checkpoint))
        else:  # marks the folder as a run's, whatever else the first round leaves in it
            run.folder.mkdir(parents=True, exist_ok=True)
            self._checkpoint.with_suffix(".part").touch()
        self._started = time.monotonic()

    def __iter__(self) -> Iterator[random.Random]:
        while not self.finished:
            rng = random.Random(f"{self._run.seed} {self.done}")
            torch.manual_seed(rng.getrandbits(32))
            self._model.train()
            yield rng

    @property
    def finished(self) -> bool:
        return self.done == self._run.rounds

    @property
    def out_of_time(self) -> bool:
        return self._run.minutes is not None and self._minutes >= self._run.minutes

    def end(self, loss: float, score: float | None = None, saves: bool = True) -> None:
        """Ends a round. Of several processes, one `saves`."""
        if not isfinite(loss):
            raise SignqaError(f"the loss became {loss} in round {self.done + 1}: lower the rate")
        self.done += 1
        if not saves:
            return
        weights = self._model.state_dict()
        # A later round that scores the same has had more training.
        if score is not None and score >= self._best_score:
            self._best_score = score
            write_checkpoint(weights, self._best)
        state = {"model": weights, "optimiser": self._optimiser.state_dict(), "done": self.done}
        settings = {"seed": self._run.seed, "about": self._run.about, "best": self._best_score}
        write_checkpoint(state | settings | {"inputs": self._digests}, self._checkpoint)
        scored = "" if score is None else f"  score {score:.3f} (best {self._best_score:.3f})"
        report = f"round {self.done}/{self._run.rounds}  loss {loss:.3f}{scored}"
        print(f"{report}  {self._minutes:.1f} min", file=sys.stderr)

    def restore_best(self) -> None:
        if self._best_score > -inf:
            self._model.load_state_dict(_load(self._best))

    @property
    def _minutes(self) -> float:
        return (time.monotonic() - self._started) / 60

    def _resume(self, saved: dict[str, Any]) -> None:
        run, about = self._run, saved.get("about", {})
        if not {"seed", "done", "model", "optimiser"} <= saved.keys():
            raise SignqaError(f"`signqa train` did not make {self._checkpoint}: use another folder")
        if saved["seed"] != run.seed or saved["done"] > run.rounds:
            raise SignqaError(
                f"{run.folder} holds {saved['done']} rounds from seed {saved['seed']}: "
                "resume with that seed and at least as many rounds, or use another folder"
            )
        for name in about | run.about:
            if about.get(name) != run.about.get(name):
                raise SignqaError(
                    f"{run.folder} holds a run whose {name} was {about.get(name)}, not "
                    f"{run.about.get(name)}: resume with the same settings, or use another folder"
                )
        for name, digest in saved.get("inputs", {}).items():
            if self._digests.get(name) != digest:
                raise SignqaError(
                    f"{run.folder} holds a run whose {name} differed: "
                    "resume with the same settings, or use another folder"
                )
        if _shapes(saved["model"]) != _shapes(self._model.state_dict()):
            raise SignqaError(f"{self._checkpoint} is of another kind of model: use another folder")
        self._model.load_state_dict(saved["model"])
        self._optimiser.load_state_dict(saved["optimiser"])
        self.done, self._best_score = saved["done"], saved.get("best", -inf)


def _shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def _load(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # a damaged pickle can raise anything
        raise SignqaError(f"cannot resume: {path} is missing or damaged") from error
