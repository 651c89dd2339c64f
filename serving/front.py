"""What every request passes before FastAPI: access, admission, its deadline and its accounts."""

import time
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import cache
from http import HTTPMethod

from starlette.types import ASGIApp, Receive, Scope, Send

from serving.config import ServerConfig
from serving.errors import EXPECTED, BadRequest, error_reply, log
from serving.exchange import BodyMemory, Exchange
from serving.gate import Gate
from serving.guard import Guard
from serving.metrics import Metrics

_CLIENT_LEFT = 499
_METHODS = frozenset(method.value for method in HTTPMethod)


class Front:
    """Middleware. `gates` guard POSTs by path; `paths` are the routes that have no parameter."""

    def __init__(
        self,
        app: ASGIApp,
        config: ServerConfig,
        metrics: Metrics,
        gates: Mapping[str, Gate],
        paths: Set[str],
    ) -> None:
        self._app, self._gates, self._paths = app, gates, paths
        # To find a series costs more than to count in it.
        self._requests = cache(metrics.requests.labels)
        self._seconds = cache(metrics.request_seconds.labels)
        self._guard, self._timeout = Guard(config), config.timeout
        self._memory = BodyMemory(metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # Serve's proxy also passes on the lifespan, and WebSockets
            if scope["type"] == "lifespan":
                await self._app(scope, receive, send)
            return
        exchange = Exchange(scope, receive, send, self._memory)
        try:
            try:
                seconds = self._admit(scope, exchange.headers)
                await exchange.run(self._app, seconds)
            except EXPECTED as error:
                await error_reply(error)(scope, receive, exchange.send)
        except Exception:  # FastAPI has replied already
            log.exception("request %s failed", exchange.id.decode())
        finally:
            exchange.release()
            self._count(scope, exchange)
        await exchange.linger()

    def _admit(self, scope: Scope, headers: Mapping[bytes, bytes]) -> float:
        """Refuses from the headers alone, or returns the seconds that the request may take."""
        scope["auth"] = self._guard.access(scope["path"], headers)
        if scope["method"] == "POST" and (gate := self._gates.get(scope["path"])):
            gate.check()
        if (given := headers.get(b"x-request-timeout")) is None:
            return self._timeout
        with suppress(ValueError):
            if float(given) > 0:
                return min(float(given), self._timeout)
        raise BadRequest("X-Request-Timeout must be a positive number of seconds")

    def _count(self, scope: Scope, exchange: Exchange) -> None:
        route = scope["path"]
        if route not in self._paths:
            route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._requests(route, method, exchange.status or _CLIENT_LEFT).inc()
        self._seconds(route).observe(time.perf_counter() - exchange.start)
