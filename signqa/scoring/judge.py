"""Accuracy as three language-model graders see it. Two votes decide."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path

from signqa.agents.config import read_config
from signqa.agents.endpoint import Endpoint, Session, in_background
from signqa.agents.prompts import GRADERS, as_data
from signqa.agents.replies import read_verdict
from signqa.errors import EndpointFailure
from signqa.scoring.trials import Trial

Verdict = bool | EndpointFailure


class Judge:
    """Sends questions and answers, but no photos."""

    def __init__(self, config: Path) -> None:
        self._endpoint = Endpoint(read_config(config))

    def verdicts(self, trials: Sequence[Trial]) -> Iterator[Verdict]:
        """In order. Where no two graders agree, the reason takes the verdict's place."""
        futures = [in_background(self._verdict(trial)) for trial in trials]
        try:
            yield from (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()

    async def _verdict(self, trial: Trial) -> Verdict:
        gold, given = trial.case.gold, trial.answer and trial.answer.answer
        if not (given and gold.answers):  # there is no wording to judge
            return trial.grade.exact
        data = as_data(question=gold.question, accepted=gold.answers, answer=given)
        async with self._endpoint.session() as session:
            votes = await asyncio.gather(*(_vote(session, grader, data) for grader in GRADERS))
        for verdict in True, False:
            if 2 * votes.count(verdict) > len(GRADERS):
                return verdict
        return next(vote for vote in votes if isinstance(vote, EndpointFailure))


async def _vote(session: Session, grader: str, data: str) -> Verdict:
    try:
        verdict = read_verdict(await session.ask("grade", grader, data))
    except EndpointFailure as error:
        return error
    unclear = EndpointFailure("a grader wrote neither [Correct] nor [Incorrect]")
    return unclear if verdict is None else verdict
