"""Prometheus metrics. No label takes its value from a request's own text."""

import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64)
_METHODS = frozenset(method.value for method in HTTPMethod)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests answered.", "route", "method", "status")
        self.request_seconds = self._histogram(
            "request_seconds", "Time from a request's headers to its reply.", "route", _SECONDS
        )
        self.batch_size = self._histogram("batch_size", "Items in a batch.", "stage", _SIZES)
        self.stage_seconds = self._histogram(
            "stage_seconds", "Time to run a batch.", "stage", _SECONDS
        )
        self.cache_hits = self._counter("cache_hits", "Photos served from the store.")
        self.cache_misses = self._counter("cache_misses", "Photos read and stored.")

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"signqa_{name}", meaning, labels, registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, label: str, buckets: tuple[float, ...]
    ) -> Histogram:
        return Histogram(
            f"signqa_{name}", meaning, [label], registry=self.registry, buckets=buckets
        )


class Measured:
    """Middleware that counts and times each request as its reply starts."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def measuring_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                method = scope["method"] if scope["method"] in _METHODS else "other"
                self._metrics.requests.labels(route, method, message["status"]).inc()
                self._metrics.request_seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, measuring_send)
