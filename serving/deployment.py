"""The Serve deployment: every stage in one replica, which takes HTTP on a port of its own.

Serve's proxy, or a handle call, costs more than answering a question. Serve's direct ingress has
neither, but binds without SO_REUSEADDR: a restarted replica finds the port held by its old
connections, and Serve then gives that port up for good. So the replica runs uvicorn itself.
"""

import asyncio

import uvicorn
from ray import serve

from serving.api import create_app
from serving.config import DRAIN_SECONDS, ServerConfig
from serving.metrics import Metrics
from serving.models import open_pipeline
from serving.service import Service
from serving.sockets import listen, on_loopback


class Replica:
    async def __init__(self, config: ServerConfig) -> None:  # type: ignore[misc]  # Serve awaits it
        self._http: tuple[uvicorn.Server, asyncio.Task[None]] | None = None
        pipeline = await asyncio.to_thread(open_pipeline, config.settings)
        metrics = Metrics()
        listener = listen(config.host, config.port)
        local_name = config.host if on_loopback(listener) else None
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(Service(pipeline, metrics), metrics, local_name),
                lifespan="off",
                ws="none",
                proxy_headers=False,
                access_log=False,
                log_config=None,
                log_level="error",
                # Longer than clients keep idle connections, so they never reuse one as it closes.
                timeout_keep_alive=90,
                timeout_graceful_shutdown=DRAIN_SECONDS,
            )
        )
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


def application(config: ServerConfig, node_id: str) -> serve.Application:
    """One replica on that node, which has the store, the bundles and the address."""
    deployment = serve.deployment(
        Replica,
        name="signqa",
        # It can run nowhere else, so it must not wait for a free CPU there.
        ray_actor_options={"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}},
        # Requests do not pass Serve's router, but `serve.batch` warns if its batches exceed this.
        max_ongoing_requests=1 << 16,
        max_constructor_retry_count=3,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=DRAIN_SECONDS + 5,
    )
    return deployment.bind(config)
