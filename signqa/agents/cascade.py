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
Begun = tuple[Query, Any]  # with the local answerer's prediction, or what it has encoded


def escalates(confidence: float, threshold: float) -> bool:
    return confidence < threshold


class Cascade(DeferredAnswerer):
    def __init__(self, local: AnyAnswerer, remote: "RemoteAnswerer", threshold: float) -> None:
        self._local, self._remote, self._threshold = local, remote, threshold
        self.needs = {**remote.needs, **local.needs}
        self.screens = not isinstance(local, DeferredAnswerer)  # `encode` may settle a question
        described = f"{local.fingerprint} {remote.fingerprint} {threshold}"
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def warm_up(self) -> None:
        warm_up(self._local)

    def encode(self, queries: Sequence[Query]) -> list[Prediction | Begun]:
        """A `Prediction` is final, so its photo need travel no further."""
        if isinstance(self._local, DeferredAnswerer):
            return list(zip(queries, self._local.encode(queries), strict=True))
        pairs = zip(queries, self._local.answer(queries), strict=True)
        return [self._kept(local) or (query, local) for query, local in pairs]

    def submit(
        self, encoded: Prediction | Begun, on_text: OnText | None = None
    ) -> Future[Prediction]:
        if not isinstance(encoded, Prediction):
            return in_background(self._finish(*encoded))
        (done := Future[Prediction]()).set_result(encoded)
        return done

    def _kept(self, local: Prediction) -> Prediction | None:
        if escalates(local.confidence, self._threshold):
            return None
        return replace(local, details={"source": "local", "escalated": False})

    async def _finish(self, query: Query, local: Any) -> Prediction:
        if isinstance(self._local, DeferredAnswerer):
            local = await asyncio.wrap_future(self._local.submit(local))
            if kept := self._kept(local):
                return kept
        found = await self._remote.ask(query, stand_in=local)
        details = {**(found.details or {}), "escalated": True}
        if "fallback" in details:
            log.warning("signqa: gave the local answer: %s", details["fallback"])
        return replace(found, details=details)
