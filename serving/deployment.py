"""The Serve deployment: every stage in each replica, which takes HTTP on the server's port.

Serve's proxy, or a handle call, costs more than answering a question. Serve's direct ingress has
neither, but binds without SO_REUSEADDR: a restarted replica finds the port held by its old
connections, and Serve then gives that port up for good. So the replica runs uvicorn itself.
"""

import asyncio
import gc
import sys
from pathlib import Path

import uvicorn
from ray import serve

from serving.api import create_app
from serving.config import DRAIN_SECONDS, ServerConfig
from serving.metrics import Metrics, Scraper, share_through
from serving.models import Models
from serving.private_ray import keep_replica_on_loopback
from serving.protocol import Protocol
from serving.service import Service
from serving.sockets import listen
from serving.upkeep import start_upkeep

# How long a thread may keep the interpreter from one that waits. The default is 5 ms, and a
# question needs it dozens of times.
_SWITCH_SECONDS = 0.001


class Replica:
    async def __init__(self, config: ServerConfig, counts: Path) -> None:  # type: ignore[misc]
        """Serve awaits this. `counts` is the folder where all replicas keep their metrics."""
        self._http: tuple[uvicorn.Server, asyncio.Task[None]] | None = None
        keep_replica_on_loopback()
        models = await asyncio.to_thread(Models, config)
        share_through(counts)
        metrics = Metrics()
        service = Service(models, metrics, config.max_wait)
        start_upkeep(models.pipeline, config.retention)
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(service, config, metrics, Scraper(counts, models)),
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
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # or each full collection would stall every request to walk Ray's modules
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


def application(config: ServerConfig, node_id: str, counts: Path) -> serve.Application:
    """Replicas on that node, which has the store, the bundles and the address."""
    deployment = serve.deployment(
        Replica,
        name="signqa",
        num_replicas=config.replicas,
        # They can run nowhere else, so they must not wait for a free CPU there.
        ray_actor_options={"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}},
        # Requests do not pass Serve's router, but `serve.batch` warns if its batches exceed this.
        max_ongoing_requests=1 << 16,
        max_constructor_retry_count=3,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=DRAIN_SECONDS + 5,
    )
    return deployment.bind(config, counts)
