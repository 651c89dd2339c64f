"""A replica of the detection, encoding or decoding deployment."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import ray
from prometheus_client.core import Metric
from ray import serve

from featurestore.errors import StoreError
from serving import stores
from serving.deployment import settle
from serving.exchange import timings
from serving.lineup import DETECT, Card, Job, Lineup, OutOfStep
from serving.local_stages import LocalStages
from serving.metrics import Metrics
from serving.models import Models
from serving.split.plan import Plan
from serving.split.scaling import Traffic
from signqa.answerers import OnText
from signqa.answering.prediction import Prediction
from signqa.errors import SignqaError
from signqa.lazy import Lazy


class Parcel(NamedTuple):
    """An encoder's output in Ray's object store. It is megabytes, so it passes the ingress by."""

    reference: "ray.ObjectRef[Any]"


@dataclass(frozen=True)
class Reply:
    """Each one says what its replica runs, which is how the ingress follows a rollout."""

    release: str
    lineup: Lineup
    result: Any = None
    error: SignqaError | StoreError | None = None
    spent: dict[str, float] = field(default_factory=dict)


class Worker:
    """Each call's `refused` is the items that its caller has turned away since its last call."""

    async def __init__(self, plan: Plan, role: str) -> None:  # type: ignore[misc]
        config, self._release = plan.arrive(), plan.release
        self._metrics, self._traffic = Metrics(), Traffic()
        store = Lazy(partial(stores.open_store, config, self._metrics.cache_fills.inc))
        models = await asyncio.to_thread(Models, config, store, [role])
        self._stages = LocalStages(models, self._metrics)
        self._cards = [*models.lineup.answerers.values(), models.lineup.captioner]
        if role == DETECT:
            stores.start_sweeping(store())
        settle()

    async def describe(self, refused: int) -> Reply:
        return await self._reply(refused, [], partial(asyncio.sleep, 0), count=0)

    async def run(self, refused: int, stage: str, items: Sequence[object]) -> Reply:
        cards = [item.card for item in items if isinstance(item, Job)]
        work = partial(getattr(self._stages, stage).together, items)
        return await self._reply(refused, cards, work, len(items))

    async def encode(self, refused: int, job: Job) -> Reply:
        async def work() -> Parcel | Prediction:
            encoded = await self._stages.encode(job)
            if isinstance(encoded, Prediction):  # a cascade's own answer, with nothing to decode
                return encoded
            return Parcel(await asyncio.to_thread(ray.put, encoded))

        return await self._reply(refused, [job.card], work)

    async def decode(
        self, refused: int, card: Card, parcel: Parcel, on_text: OnText | None = None
    ) -> Reply:
        async def work() -> Prediction:
            try:
                encoded = await parcel.reference
            except ray.exceptions.ObjectLostError as error:
                raise OutOfStep("the encoder's replica has gone") from error
            return await self._stages.decode(card, encoded, on_text)

        return await self._reply(refused, [card], work)

    async def stream(self, refused: int, card: Card, parcel: Parcel) -> AsyncIterator[str | Reply]:
        """`decode`, with the pieces of text before the reply."""
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        decoding = asyncio.create_task(self.decode(refused, card, parcel, pieces.put_nowait))
        decoding.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            yield decoding.result()
        finally:
            decoding.cancel()

    async def counts(self) -> list[Metric]:
        return own_counts(self._metrics)

    async def record_autoscaling_stats(self) -> dict[str, float]:
        """Serve passes these to the scaling policy."""
        return self._traffic.report(self._stages.fullness())

    async def _reply(
        self, refused: int, cards: list[Card], work: Callable[[], Awaitable[Any]], count: int = 1
    ) -> Reply:
        reply, spent = partial(Reply, self._release, self._stages.lineup), dict[str, float]()
        timings.set(spent)
        self._traffic.refused += refused
        if any(card not in self._cards for card in cards):
            return reply(error=OutOfStep("this replica has another release of the model"))
        try:
            return reply(await work(), spent=spent)
        except (SignqaError, StoreError) as error:  # raised, Ray would add its traceback
            return reply(error=error)
        finally:
            self._traffic.served += count


def own_counts(metrics: Metrics) -> list[Metric]:
    """This replica's metrics, labelled as its own."""
    replica = serve.get_replica_context().replica_id
    return metrics.snapshot(deployment=replica.deployment_id.name, replica=replica.unique_id)
