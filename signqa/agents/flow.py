"""One question's way through the agents: attempts, a closer look, reattempts and the vote."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import TypeVar

from signqa.agents import prompts
from signqa.agents.endpoint import Session
from signqa.agents.locating import Detector, Found, around, find_text, in_thousandths
from signqa.agents.pictures import Picture
from signqa.agents.prompts import as_data
from signqa.agents.replies import Attempt, Sought, read_attempt, read_sought
from signqa.agents.voting import Ballot, normal_form, tally
from signqa.answering.evidence import quoted_lines
from signqa.answering.prediction import Prediction
from signqa.errors import EndpointFailure
from signqa.features import Features

Result = TypeVar("Result")

_MAX_LINES, _MAX_LINE = 200, 300  # the text that a prompt takes: lines, and characters of each
_EASY_COUNT = 3  # a vision-language model's larger counts are checked
_WHOLE_PHOTO = Found("toàn bộ ảnh", (0, 0, 1, 1), 1)


class Inquiry:
    """A step that fails costs its own result. Without a single vote, the question fails."""

    def __init__(
        self,
        session: Session,
        detector: Detector | None,
        photo: Features,
        picture: Picture,
        question: str,
    ) -> None:
        self._session, self._config, self._detector = session, session.config, detector
        self._photo, self._picture, self._question = photo, picture, question
        self._lines = photo.lines[:_MAX_LINES]
        self._texts = [line.text[:_MAX_LINE] for line in self._lines]
        self._failure = EndpointFailure("the endpoint refused to answer, or its reply was cut off")

    async def zero_shot(self) -> Prediction:
        data = as_data(question=self._question)
        reply = await self._session.ask("zero-shot", prompts.ZERO_SHOT, data, self._picture.whole)
        return self._conclude([_final(read_attempt(reply))], 1)

    async def by_agents(self) -> Prediction:
        agents = self._config.agents
        attempts = await self._each(map(self._attempt, range(agents)))
        ballots = [Ballot(own.answer) if own and own.answer else None for own in attempts]
        unsure = {agent: own for agent, own in enumerate(attempts) if own and self._in_doubt(own)}
        sure = [own for agent, own in enumerate(ballots) if own and agent not in unsure]
        if unsure and not (sure and 2 * tally(sure)[1] > agents):  # else no vote could matter
            for agent, ballot in (await self._look_again(unsure)).items():
                ballots[agent] = ballot or ballots[agent]
        return self._conclude(ballots, agents)

    def _in_doubt(self, attempt: Attempt) -> bool:
        if attempt.answer is None:
            return True
        number = re.search(r"\d+", " ".join(map(normal_form, attempt.answer.split())))
        return bool(attempt.counting and self._detector and number and int(number[0]) > _EASY_COUNT)

    async def _attempt(self, agent: int) -> Attempt:
        data = as_data(question=self._question, ocr=self._texts)
        return await self._answer("attempt", agent, prompts.FIRST_ATTEMPT, data)

    async def _answer(self, step: str, agent: int, task: str, data: str) -> Attempt:
        told, photo = f"{task}\n{prompts.VIEWPOINTS[agent]}", self._picture.whole
        return read_attempt(await self._session.ask(step, told, data, photo, agent=agent))

    async def _look_again(self, unsure: dict[int, Attempt]) -> dict[int, Ballot | None]:
        """The agents share one search and one set of descriptions."""
        sought = await self._or_none(self._parse(unsure.values())) or Sought()
        ballots: dict[int, Ballot | None] = {}
        counting = [agent for agent, own in unsure.items() if own.counting]
        if counting and (count := await self._count(sought)):
            ballots |= dict.fromkeys(counting, count)
        failed = [agent for agent, own in unsure.items() if not own.answer and agent not in ballots]
        if failed:
            regions = await self._describe(await self._locate(sought), len(failed))
            retried = await self._each(self._reattempt(x, unsure[x], regions) for x in failed)
            ballots |= zip(failed, retried, strict=True)
        return ballots

    async def _parse(self, attempts: Iterable[Attempt]) -> Sought:
        said = [attempt.text for attempt in attempts]
        data = as_data(question=self._question, ocr=self._texts, attempts=said)
        return read_sought(await self._session.ask("parse", prompts.PARSE, data))

    async def _count(self, sought: Sought) -> Ballot | None:
        """Finding none is no count: the detector may not know the word."""
        if not (self._detector and sought.objects):
            return None
        name = sought.objects[0]
        found = await self._detect(partial(self._detector.count, self._photo, self._picture, name))
        self._session.note("count", object=name, count=len(found))
        evidence = tuple(item.as_evidence(self._photo) for item in found)
        return Ballot(str(len(found)), evidence) if found else None

    async def _locate(self, sought: Sought) -> list[Found]:
        objects = []
        if self._detector and (names := sought.objects):
            search = partial(self._detector.find, self._photo, self._picture, names)
            objects = await self._detect(search)
        lines = find_text(self._photo, sought.texts or sought.objects)
        found = list(filter(None, chain(*zip_longest(lines, objects))))[: self._config.max_crops]
        self._session.note("locate", found=[item.to_json() for item in found])
        return found or [_WHOLE_PHOTO]

    async def _detect(self, search: Callable[[], list[Found]]) -> list[Found]:
        async def run() -> list[Found]:
            async with self._session.in_time():
                return await asyncio.to_thread(search)

        return await self._or_none(run()) or []

    async def _describe(self, found: Sequence[Found], reattempts: int) -> list[dict[str, object]]:
        async def describe(item: Found) -> str:
            crop = await asyncio.to_thread(self._picture.crop, item.box)
            data = as_data(question=self._question, target=item.label)
            return await self._session.ask(
                "describe", prompts.DESCRIBE, data, crop, **item.to_json()
            )

        spare = max(self._config.max_calls - self._session.calls - reattempts, 0)
        said = await self._each(map(describe, found[:spare]))
        return [
            item.to_json() | ({"description": text} if text else {})
            for item, text in zip_longest(found, said)
        ]

    async def _reattempt(
        self, agent: int, failed: Attempt, regions: list[dict[str, object]]
    ) -> Ballot | None:
        ocr = [
            {"text": text, "box": in_thousandths(around(line, self._photo))}
            for text, line in zip(self._texts, self._lines, strict=True)
        ]
        data = as_data(question=self._question, attempt=failed.text, ocr=ocr, regions=regions)
        return _final(await self._answer("reattempt", agent, prompts.REATTEMPT, data))

    def _conclude(self, ballots: Sequence[Ballot | None], voters: int) -> Prediction:
        if not (cast := [ballot for ballot in ballots if ballot]):
            raise self._failure
        winner, votes = tally(cast)
        self._session.note("vote", answers=[ballot.answer for ballot in cast], votes=votes)
        quoted = quoted_lines(winner.answer, self._photo.lines) if winner.answer else ()
        return Prediction(winner.answer, votes / voters, winner.counted or quoted)

    async def _each(self, steps: Iterable[Awaitable[Result]]) -> list[Result | None]:
        return await asyncio.gather(*map(self._or_none, steps))

    async def _or_none(self, step: Awaitable[Result]) -> Result | None:
        try:
            return await step
        except EndpointFailure as error:
            self._failure = error
            return None


def _final(attempt: Attempt) -> Ballot | None:
    """A refusal says nothing about the photo, so it is no vote."""
    return Ballot(attempt.answer) if attempt.answer or attempt.declared else None
