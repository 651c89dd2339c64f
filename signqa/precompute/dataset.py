"""The Ray Data side of `cluster`: decoding on CPUs, and the models in an actor pool."""

import asyncio
import logging
import pickle
import socket
from collections.abc import Generator
from typing import Any

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from featurestore.batch import Batch
from signqa.backends.graph import Array
from signqa.batching import attempt
from signqa.errors import BadBundle, DeviceUnavailable, SignqaError
from signqa.lazy import Lazy
from signqa.precompute.stages import Extractor, Models, Work, decode

LOSSES = (
    ray.exceptions.ObjectLostError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.RayActorError,
    ray.exceptions.WorkerCrashedError,
)
_QUEUED_PER_ACTOR = 2
_DECODERS_PER_GPU = 8


class Desk:
    """Hands out batches by ticket, any number of times."""

    def __init__(self) -> None:
        self._batches: dict[int, list[Any]] = {}
        self._issued = 0
        self._closed = False
        self._changed = asyncio.Condition()

    async def put(self, ticket: int, reference: list[Any]) -> None:
        async with self._changed:
            self._batches[ticket] = reference
            self._issued = ticket + 1
            self._changed.notify_all()

    async def take(self, ticket: int) -> list[Any]:
        """Waits for the batch. There is none for a ticket that is cleared, or past the end."""
        async with self._changed:
            await self._changed.wait_for(lambda: ticket < self._issued or self._closed)
            return self._batches.get(ticket, [])

    async def clear(self, ticket: int) -> None:
        del self._batches[ticket]

    async def close(self) -> None:
        async with self._changed:
            self._closed = True
            self._changed.notify_all()


def open_desk() -> Any:
    """On the driver's node, so that no worker's loss takes it."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Desk).options(num_cpus=0, scheduling_strategy=here).remote()


class Plan:
    """An actor has a GPU, and tasks decode for it; or it has a CPU, and decodes for itself."""

    def __init__(self, models: Models, fingerprints: frozenset[str], workers: int | None) -> None:
        self._models = models
        self._fingerprints = fingerprints
        resource = "GPU" if models.wants_gpus else "CPU"
        self.workers = workers or int(ray.cluster_resources().get(resource, 0))
        if not self.workers:
            raise DeviceUnavailable(
                f"the cluster has no {resource}: to wait for some, set --workers"
            )
        self._decoders = _DECODERS_PER_GPU * self.workers if models.wants_gpus else 0
        self.batches_in_flight = self._decoders + (_QUEUED_PER_ACTOR + 1) * self.workers

    def _build(self, desk: Any, tickets: range) -> Any:
        rows: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
        dataset: Any = ray.data.from_items(list(tickets), override_num_blocks=len(tickets))
        if self._decoders:
            dataset = dataset.map_batches(
                _decode_block,
                fn_args=[desk],
                compute=ray.data.TaskPoolStrategy(self._decoders),
                num_cpus=1,
                max_retries=2,
                **rows,
            )
        return dataset.map_batches(
            _Models,
            fn_constructor_args=[self._models, self._fingerprints, desk],
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                initial_size=self.workers,
                max_size=self.workers,
                max_tasks_in_flight_per_actor=_QUEUED_PER_ACTOR,
            ),
            **({"num_cpus": 0, "num_gpus": 1} if self._decoders else {"num_cpus": 1}),
            # An actor's batches would wait for its restart, and that for a node with room.
            max_restarts=0,
            **rows,
        )

    def run(
        self, desk: Any, tickets: range
    ) -> Generator[tuple[int, list[Work[Batch]] | SignqaError], None, None]:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_no_progress_timeout_s = -1  # a rerun may skip photos for hours
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        blocks = self._build(desk, tickets).iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for block in blocks:
            yield _unpack(block)


def _decode(block: Any, desk: Any) -> tuple[int, list[Work[Array]]]:
    ticket = block["item"][0].as_py()
    references = ray.get(desk.take.remote(ticket))
    return ticket, decode(ray.get(references[0])) if references else []


def _decode_block(block: Any, desk: Any) -> Any:
    return _pack(*_decode(block, desk))


class _Models:
    def __init__(self, models: Models, fingerprints: frozenset[str], desk: Any) -> None:
        self._fingerprints = fingerprints
        self._desk = desk
        self._extractor = Lazy(lambda: Extractor(models))

    def __call__(self, block: Any) -> Any:
        is_decoded = "batch" in block.column_names
        ticket, batch = _unpack(block) if is_decoded else _decode(block, self._desk)
        # Returned, a bad bundle or device reaches the user in its own words.
        return _pack(ticket, attempt(self._extract, batch))

    def _extract(self, batch: list[Work[Array]]) -> list[Work[Batch]]:
        if self._extractor().fingerprints != self._fingerprints:
            node = socket.gethostname()
            raise BadBundle(f"the node {node} has other models, or another signqa, than the driver")
        return self._extractor().extract(batch)


def _pack(ticket: int, batch: object) -> Any:
    return pa.table(
        {"ticket": [ticket], "batch": pa.array([pickle.dumps(batch)], pa.large_binary())}
    )


def _unpack(block: Any) -> tuple[int, Any]:
    return block["ticket"][0].as_py(), pickle.loads(block["batch"][0].as_buffer())
