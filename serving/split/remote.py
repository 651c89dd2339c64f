"""The stages as the ingress sees them: calls to other deployments, which come and go."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ray import serve
from ray.exceptions import ObjectLostError, RayActorError, RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from serving.errors import Unavailable
from serving.exchange import note_times, timings
from serving.gate import Pace
from serving.lineup import DECODE, DETECT, ENCODE, Card, Job, Lineup, OutOfStep
from serving.local_stages import PACES
from serving.schemas import MAX_ITEMS
from serving.split.worker import Parcel, Reply
from serving.stage import Item, Metered, Result
from signqa.answerers import OnText
from signqa.answering.prediction import Prediction
from signqa.batching import unwrap
from signqa.errors import SignqaError
from signqa.results import Answer, Caption, ReadResult
from signqa.storing.cached_reader import Stored, Upload
from signqa.storing.feature_supply import Wanted

# Calls are safe to repeat. But a photo may be what kills its replica, so not without end.
_LOSSES = 4
_TRIES = 4  # to meet a replica of the model's own release
_POLL_SECONDS = _STALE_SECONDS = 1
_POOLED, _POOL_FROM, _POOL_SECONDS = 16, 4, 0.004
_QUEUES = {"photos": DETECT, "questions": ENCODE, "captions": DECODE}


class RemoteStages:
    """It holds no model and has no release of its own, so it serves on while they are replaced."""

    def __init__(self, handles: Mapping[str, DeploymentHandle[Any]], release: str) -> None:
        # By reference, a call takes Ray's own transport, which has no limit on size.
        self._handles = {role: own.options(_by_reference=True) for role, own in handles.items()}
        self._release = release
        self._methods: dict[str, DeploymentHandle[Any]] = {}
        self._seen: dict[str, tuple[str, Lineup]] = {}
        self._refused, self._calls = dict.fromkeys(handles, 0), dict.fromkeys(handles, 0)
        self._last_refusal = dict.fromkeys(handles, 0.0)
        self.lineup = Lineup()
        self.read = RemoteStage[Upload | Stored, ReadResult](self, DETECT, "read")
        self.features = RemoteStage[Wanted, ReadResult](self, DETECT, "features")
        self.answer = PooledStage[Job, Answer](self, ENCODE, "answer")
        self.caption = RemoteStage[Job, Caption](self, DECODE, "caption")

    async def connect(self, roles: Sequence[str]) -> None:
        """Returns once each of these deployments has a warm replica."""
        await asyncio.gather(*(self.call(role, "describe") for role in roles))
        self._following = [asyncio.create_task(self._follow(role)) for role in roles]

    async def encode(self, job: Job) -> Parcel | Prediction:
        encoded: Parcel | Prediction = await self.call(ENCODE, "encode", job)
        return encoded

    async def decode(self, card: Card, encoded: Parcel, on_text: OnText | None) -> Prediction:
        method = "stream" if on_text else "decode"
        prediction: Prediction = await self.call(DECODE, method, card, encoded, on_text=on_text)
        return prediction

    def note_refusal(self, queue: str) -> None:
        # One gate stands before both halves of a T5, and its work piles up at the slower one.
        slower = max(ENCODE, DECODE, key=self._calls.__getitem__)
        if role := slower if queue in ("generations", "batches") else _QUEUES.get(queue):
            self._refused[role] += MAX_ITEMS if queue == "batches" else 1
            self._last_refusal[role] = time.monotonic()

    async def call(
        self, role: str, method: str, *arguments: object, on_text: OnText | None = None
    ) -> Any:
        """The result of a `Worker`'s method. Raises the error that it returns."""
        losses, tries, said = 0, 0, False

        def relay(text: str) -> None:
            nonlocal said
            assert on_text
            said = True
            on_text(text)

        while True:
            try:
                reply = await self._send(role, method, arguments, relay if on_text else None)
            except (RayActorError, ObjectLostError) as error:
                if said or (losses := losses + 1) == _LOSSES:
                    raise Unavailable(f"a replica of {role} was lost with this request") from error
                await asyncio.sleep(0.1 * losses)
                continue
            except RayServeException as error:
                raise Unavailable(f"the {role} deployment cannot start: see its log") from error
            self._learn(role, reply)
            if isinstance(reply.error, OutOfStep) and (tries := tries + 1) < _TRIES:
                continue
            if reply.error:
                raise reply.error
            note_times(reply.spent)
            return reply.result

    async def _send(
        self, role: str, method: str, arguments: Sequence[object], on_text: OnText | None
    ) -> Reply:
        if (key := f"{role}.{method}") not in self._methods:
            self._methods[key] = self._handles[role].options(
                method_name=method, stream=bool(on_text)
            )
        refused, self._refused[role] = self._refused[role], 0
        if time.monotonic() - self._last_refusal[role] > _STALE_SECONDS:  # that overload is over
            refused = 0
        response: Any = self._methods[key].remote(refused, *arguments)
        self._calls[role] += 1
        try:
            if on_text:
                async for reply in response:
                    if isinstance(reply, str):
                        on_text(reply)
            else:
                reply = await response
        except asyncio.CancelledError:
            response.cancel()  # which takes it out of the replica's queue
            raise
        finally:
            self._calls[role] -= 1
        assert isinstance(reply, Reply)
        return reply

    def _learn(self, role: str, reply: Reply) -> None:
        if self._seen.get(role) == (seen := (reply.release, reply.lineup)):
            return
        self._seen[role] = seen
        parts = {own: self._seen.get(own, ("", Lineup()))[1] for own in self._handles}
        self.lineup = Lineup(
            parts[DETECT].makers,
            parts[DETECT].read_batch,
            parts[ENCODE].answerers,
            parts[DECODE].captioner,
            mixed=len({release for release, _ in self._seen.values()}) > 1,
        )

    async def _follow(self, role: str) -> None:
        """During a rollout, asks a deployment that no request happens to call."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if any(release != self._release for release, _ in self._seen.values()):
                with suppress(SignqaError, RayError):
                    await self.call(role, "describe")


class RemoteStage(Metered[Item, Result]):
    """Its pace is that of the whole deployment, so a gate admits more as replicas are added."""

    def __init__(self, stages: RemoteStages, role: str, name: str) -> None:
        super().__init__(Pace(*PACES[name]))
        self._stages, self._role, self._name = stages, role, name

    async def together(self, items: Sequence[Item]) -> list[Result | SignqaError]:
        self._pending += len(items)
        self.pace.start(time.perf_counter())
        try:
            return list(await self._stages.call(self._role, "run", self._name, items))
        except SignqaError as error:
            return [error] * len(items)
        finally:
            self._pending -= len(items)
            self.pace.finish(time.perf_counter(), len(items))


class PooledStage(RemoteStage[Item, Result]):
    """For items that cost about as much as a call. When busy, it sends several in one."""

    def __init__(self, stages: RemoteStages, role: str, name: str) -> None:
        super().__init__(stages, role, name)

        async def pool(items: list[Item]) -> list[tuple[Result | SignqaError, dict[str, float]]]:
            timings.set(spent := dict[str, float]())
            return [(outcome, spent) for outcome in await self.together(items)]

        self._pool = serve.batch(
            max_batch_size=_POOLED, batch_wait_timeout_s=_POOL_SECONDS, max_concurrent_batches=1024
        )(pool)

    async def __call__(self, item: Item) -> Result:
        if self._pending < _POOL_FROM:
            return await super().__call__(item)
        outcome: Result | SignqaError
        outcome, spent = await self._pool(item)
        note_times(spent)
        return unwrap(outcome)
