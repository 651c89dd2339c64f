"""uvicorn inside a replica, on the server's own port.

Serve's proxy, or a handle call, costs more than answering a question. Serve's direct ingress has
neither, but binds without SO_REUSEADDR: a restarted replica finds the port held by its old
connections, and Serve then gives that port up for good.
"""

import asyncio

import uvicorn
from starlette.types import ASGIApp

from serving.config import DRAIN_SECONDS, ServerConfig
from serving.protocol import Protocol
from serving.sockets import listen


class Listening:
    """A base for a replica that takes HTTP itself."""

    _http: tuple[uvicorn.Server, "asyncio.Task[None]"] | None = None

    def _listen(self, app: ASGIApp, config: ServerConfig) -> None:
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                http=Protocol,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                backlog=4096,
                access_log=False,
                log_config=None,
                log_level="error",
                # Longer than clients keep idle connections, so they never reuse one as it closes.
                timeout_keep_alive=90,
                timeout_graceful_shutdown=DRAIN_SECONDS,
            )
        )
        listener = listen(config.host, config.port, shared=config.replicas > 1)
        self._http = server, asyncio.create_task(server.serve([listener]))

    async def check_health(self) -> None:
        """Serve replaces the replica if this raises."""
        if self._http is None or self._http[1].done():
            raise RuntimeError("the HTTP server has stopped")

    async def __del__(self) -> None:
        """Serve awaits this before it ends the replica."""
        if self._http is not None:
            server, serving = self._http
            server.should_exit = True
            await serving
