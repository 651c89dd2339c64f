"""How far `confidence` can be trusted, and what a threshold on it would do."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from signqa.scoring.answers import grade
from signqa.scoring.summary import percent
from signqa.scoring.trials import Trial

_STEPS = 10


@dataclass(frozen=True, slots=True)
class Coverage:
    """At one threshold, in percent: the questions answered, exact match on those, and on all."""

    min_confidence: float
    coverage: float
    em_answered: float | None
    em: float


def calibration_error(trials: Sequence[Trial], min_confidence: float) -> float | None:
    """The expected gap between confidence and exact match, in points, over bins of equal width."""
    bins = defaultdict(list)
    for trial in trials:
        # A withheld answer's confidence says nothing of the null that replaced it.
        if trial.answer and (confidence := trial.answer.confidence) >= min_confidence:
            bins[min(int(confidence * _STEPS), _STEPS - 1)].append(confidence - trial.grade.exact)
    if not bins:
        return None
    return percent(abs(sum(gaps)) / len(gaps) for gaps in bins.values() for _ in gaps)


def coverage_curve(trials: Sequence[Trial], min_confidence: float) -> list[Coverage]:
    """From the threshold in force upwards, since the answers below it are not known."""
    higher = [step / _STEPS for step in range(_STEPS) if step / _STEPS > min_confidence]
    return [_coverage(trials, threshold) for threshold in (min_confidence, *higher)]


def _coverage(trials: Sequence[Trial], threshold: float) -> Coverage:
    answered, exact = [], []
    for trial in trials:
        answer = trial.answer
        if answer is None:
            exact.append(False)
        elif answer.answer and answer.confidence >= threshold:
            answered.append(trial.grade.exact)
            exact.append(trial.grade.exact)
        else:
            exact.append(grade(None, trial.case.gold.answers).exact)
    coverage = percent([len(answered) / len(trials)])
    return Coverage(threshold, coverage, percent(answered) if answered else None, percent(exact))
