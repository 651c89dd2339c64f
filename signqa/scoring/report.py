"""Everything that `signqa evaluate` reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from signqa.errors import SignqaError
from signqa.scoring.confidence import Coverage, calibration_error, coverage_curve
from signqa.scoring.summary import Summary, percent, summarise
from signqa.scoring.trials import Trial

NO_VALUE = "(none)"
_SHARES = ("0%", "1-49%", "50-99%", "100%")


@dataclass(frozen=True, slots=True)
class NullRate:
    """Of `n` questions, the percentage that were given null."""

    n: int
    null: float | None


@dataclass(frozen=True, slots=True)
class Judged:
    """In percent. A question that the graders left `undecided` counts as wrong."""

    accuracy: float
    undecided: int


@dataclass(frozen=True, slots=True)
class Escalation:
    """The percentage of questions that a cascade sent on, and how many of them fell back."""

    escalated: float
    fell_back: int


@dataclass(frozen=True, slots=True)
class Report:
    """`by` holds a summary for each value of each column. `failed` counts rows with an error."""

    overall: Summary
    photos: int
    failed: int
    by: dict[str, dict[str, Summary]]
    by_words_found: dict[str, Summary]
    answerable: NullRate
    unanswerable: NullRate
    calibration_error: float | None
    coverage: list[Coverage]
    judged: Judged | None
    cascade: Escalation | None

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return {**fields.pop("overall"), **fields}


def make_report(
    trials: Sequence[Trial],
    columns: Sequence[str],
    min_confidence: float = 0,
    seed: int = 0,
    verdicts: Sequence[bool | SignqaError] = (),
) -> Report:
    shares = _summaries(((_share(t.found), t) for t in trials if t.found is not None), seed)
    return Report(
        overall=summarise(trials, seed),
        photos=len({trial.case.image for trial in trials}),
        failed=sum(trial.answer is None for trial in trials),
        by={
            name: _summaries(((t.case.gold.columns.get(name) or NO_VALUE, t) for t in trials), seed)
            for name in columns
        },
        by_words_found={label: shares[label] for label in _SHARES if label in shares},
        answerable=_null_rate([trial for trial in trials if trial.case.gold.answers]),
        unanswerable=_null_rate([trial for trial in trials if not trial.case.gold.answers]),
        calibration_error=calibration_error(trials, min_confidence),
        coverage=coverage_curve(trials, min_confidence),
        judged=_judged(verdicts) if verdicts else None,
        cascade=_escalation(trials),
    )


def _judged(verdicts: Sequence[bool | SignqaError]) -> Judged:
    undecided = sum(isinstance(verdict, SignqaError) for verdict in verdicts)
    return Judged(percent(verdict is True for verdict in verdicts), undecided)


def _escalation(trials: Sequence[Trial]) -> Escalation | None:
    marks = [(trial.answer and trial.answer.details) or {} for trial in trials]
    if not any("escalated" in own for own in marks):
        return None
    escalated = percent(bool(own.get("escalated")) for own in marks)
    return Escalation(escalated, sum("fallback" in own for own in marks))


def _summaries(labelled: Iterable[tuple[str, Trial]], seed: int) -> dict[str, Summary]:
    groups = defaultdict(list)
    for label, trial in labelled:
        groups[label].append(trial)
    return {label: summarise(groups[label], seed) for label in sorted(groups)}


def _share(found: float) -> str:
    return _SHARES[(found > 0) + (found >= 0.5) + (found == 1)]


def _null_rate(trials: Sequence[Trial]) -> NullRate:
    nulls = [trial.answer is not None and not trial.answer.answer for trial in trials]
    return NullRate(len(nulls), percent(nulls) if nulls else None)
