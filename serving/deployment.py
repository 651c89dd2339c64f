"""The placement for one machine: every stage in each replica, which takes HTTP itself."""

import asyncio
import gc
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ray import serve

from serving import stores
from serving.api import create_app
from serving.config import DRAIN_SECONDS, ServerConfig
from serving.local_stages import LocalStages
from serving.metrics import Metrics, read_folder, share_through
from serving.models import Models
from serving.private_ray import keep_replica_on_loopback
from serving.service import Service
from serving.web_server import Listening
from signqa.lazy import Lazy

# How long a thread may keep the interpreter from one that waits. The default is 5 ms, and a
# question needs it dozens of times.
_SWITCH_SECONDS = 0.001

# What every deployment of ours has in common.
OPTIONS: dict[str, Any] = {
    # The gates do the refusing, and all queueing is in the stages, where it fills batches.
    "max_ongoing_requests": 1 << 16,
    "max_constructor_retry_count": 3,
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.1,
    "graceful_shutdown_timeout_s": DRAIN_SECONDS + 5,
}


def on_node(node_id: str) -> dict[str, Any]:
    """Actor options. Replicas that can run nowhere else must not wait for a free CPU there."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}}


def settle() -> None:
    """Call it once a replica has loaded everything."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection would stall every request to walk Ray's modules


class Replica(Listening):
    async def __init__(self, config: ServerConfig, counts: Path) -> None:  # type: ignore[misc]
        """Serve awaits this. `counts` is the folder where all replicas keep their metrics."""
        keep_replica_on_loopback()
        share_through(counts)
        metrics = Metrics()
        store = Lazy(partial(stores.open_store, config, metrics.cache_fills.inc))
        stages = LocalStages(await asyncio.to_thread(Models, config, store), metrics)
        service = Service(stages, store(), metrics, config)
        stores.start_upkeep(store(), config.retention)
        app = create_app(service, config, metrics, partial(asyncio.to_thread, read_folder, counts))
        settle()
        self._listen(app, config)


def application(config: ServerConfig, node_id: str, counts: Path) -> serve.Application:
    """Replicas on that node, which has the store, the bundles and the address."""
    deployment = serve.deployment(
        Replica,
        name="signqa",
        num_replicas=config.replicas,
        ray_actor_options=on_node(node_id),
        **OPTIONS,
    )
    return deployment.bind(config, counts)
