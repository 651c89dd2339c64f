"""Keeps other sites' pages, open in the user's browser, away from a server on loopback."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from serving.errors import ErrorResponse, Forbidden

_READS = ("GET", "HEAD", "OPTIONS")


class LocalOnly:
    """Middleware. `name` is the host that the server was told to listen on."""

    def __init__(self, app: ASGIApp, name: str) -> None:
        self._app = app
        names = rf"localhost|127(\.\d+){{3}}|\[::1\]|{re.escape(name)}"
        # Any port will do: a tunnel may stand in between.
        self._local = re.compile(rf"({names})(:\d+)?", re.IGNORECASE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault = self._fault(scope["method"], Headers(scope=scope))
        await (ErrorResponse(Forbidden(fault)) if fault else self._app)(scope, receive, send)

    def _fault(self, method: str, headers: Headers) -> str | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        # A site can point its own name at 127.0.0.1, and its page may then read our replies.
        if not self._local.fullmatch(host):
            return "the Host header must name this machine, such as localhost or 127.0.0.1"
        # Any page may post a form, even though it cannot read the reply.
        if method not in _READS and origin is not None and origin.partition("://")[2] != host:
            return "the Origin header names another site, which may not write here"
        return None
