"""Mean scores of a group of questions, with bootstrap intervals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from signqa.scoring.trials import Trial

# Resamples are drawn in blocks, to bound the memory that a large set takes.
_BLOCKS, _BLOCK = 10, 100

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Summary:
    """In percent. The intervals are 95%; a single photo gives none."""

    n: int
    em: float
    f1: float
    em_interval: Interval | None
    f1_interval: Interval | None


def summarise(trials: Sequence[Trial], seed: int) -> Summary:
    em, f1 = (percent(scores) for scores in zip(*(trial.grade for trial in trials), strict=True))
    return Summary(len(trials), em, f1, *_intervals(trials, seed))


def percent(values: Iterable[float]) -> float:
    """The mean of shares, as reports give it."""
    return round(100 * fmean(values), 1)


def _intervals(trials: Sequence[Trial], seed: int) -> tuple[Interval | None, Interval | None]:
    """Resamples whole photos: one misreading spoils several questions at once."""
    by_photo = defaultdict(list)
    for trial in trials:
        by_photo[trial.case.image].append((*trial.grade, 1))
    if len(by_photo) < 2:
        return None, None
    # Sorted, so that the order of the file's rows does not change the draws.
    totals = np.array([np.sum(by_photo[image], axis=0) for image in sorted(by_photo)])
    rng, count = np.random.default_rng(seed), len(totals)
    sums = np.concatenate(
        [totals[rng.integers(count, size=(_BLOCK, count))].sum(axis=1) for _ in range(_BLOCKS)]
    )
    low, high = (
        np.percentile(100 * sums[:, :2] / sums[:, 2:], (2.5, 97.5), axis=0).round(1).tolist()
    )
    return (low[0], high[0]), (low[1], high[1])
