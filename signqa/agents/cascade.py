"""The local answerer first. Only what it is unsure of goes to the endpoint."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from signqa.agents.endpoint import in_background
from signqa.answerers import AnyAnswerer, DeferredAnswerer, OnText
from signqa.answering.prediction import Prediction
from signqa.backends.warming import warm_up
from signqa.features import Query

if TYPE_CHECKING:
    from signqa.agents.answerer import RemoteAnswerer

log = logging.getLogger(__name__)
_KEPT = {"source": "local", "escalated": False}


def escalates(confidence: float, threshold: float) -> bool:
    return confidence < threshold


class Cascade(DeferredAnswerer):
    def __init__(self, local: AnyAnswerer, remote: "RemoteAnswerer", threshold: float) -> None:
        self._local, self._remote, self._threshold = local, remote, threshold
        self.needs = {**remote.needs, **local.needs}
        described = f"{local.fingerprint} {remote.fingerprint} {threshold}"
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def warm_up(self) -> None:
        warm_up(self._local)

    def encode(self, queries: Sequence[Query]) -> list[tuple[Query, Any]]:
        local = self._local
        first = local.encode if isinstance(local, DeferredAnswerer) else local.answer
        return list(zip(queries, first(queries), strict=True))

    def submit(
        self, encoded: tuple[Query, Any], on_text: OnText | None = None
    ) -> Future[Prediction]:
        return in_background(self._finish(*encoded))

    async def _finish(self, query: Query, begun: Any) -> Prediction:
        local: Prediction = begun
        if isinstance(self._local, DeferredAnswerer):
            local = await asyncio.wrap_future(self._local.submit(begun))
        if not escalates(local.confidence, self._threshold):
            return replace(local, details=_KEPT)
        found = await self._remote.ask(query, stand_in=local)
        details = {**(found.details or {}), "escalated": True}
        if "fallback" in details:
            log.warning("signqa: gave the local answer: %s", details["fallback"])
        return replace(found, details=details)
