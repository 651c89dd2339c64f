"""Puts gold questions to a pipeline and grades what comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from signqa.errors import SignqaError
from signqa.photos import Photo
from signqa.pipeline import Pipeline
from signqa.results import Answer
from signqa.scoring.answers import UNWRITTEN_TYPES, WRONG, Grade, grade, share_found
from signqa.storing.cached_reader import Stored
from signqa.tables.gold import GoldQuestion


@dataclass(frozen=True, slots=True)
class Case:
    """`image` is the photo's name in the gold file."""

    image: str
    photo: Photo | Stored
    gold: GoldQuestion


@dataclass(frozen=True, slots=True)
class Trial:
    """`found` is the share of the answer's words that were read, if the answer is written text."""

    case: Case
    outcome: Answer | SignqaError
    grade: Grade
    found: float | None

    @property
    def answer(self) -> Answer | None:
        """None for a row that failed."""
        return None if isinstance(self.outcome, SignqaError) else self.outcome


def run_trials(pipeline: Pipeline, cases: Sequence[Case]) -> Iterator[Trial]:
    """A row that fails is wrong, even where the right answer is null."""
    outcomes = pipeline.ask_stream((case.photo, case.gold.question) for case in cases)
    for case, outcome in zip(cases, outcomes, strict=True):
        if isinstance(outcome, SignqaError):
            yield Trial(case, outcome, WRONG, None)
            continue
        gold, found = case.gold, None
        if gold.answers and gold.type not in UNWRITTEN_TYPES:
            lines = pipeline.lookup(outcome.image_id).lines
            found = share_found(gold.answers, [line.text for line in lines])
        yield Trial(case, outcome, grade(outcome.answer, gold.answers, gold.type), found)
