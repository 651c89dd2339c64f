"""A replica of the ingress: the API, the guard, the gates and the store's lookups."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prometheus_client.core import Metric
from ray import serve
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serving import stores
from serving.api import create_app
from serving.deployment import settle
from serving.lineup import DECODE, ROLES
from serving.metrics import Metrics, merged
from serving.service import Service
from serving.split.plan import INGRESS, Plan
from serving.split.remote import RemoteStages
from serving.split.worker import own_counts
from serving.web_server import Listening

Handles = Mapping[str, DeploymentHandle[Any]]

_SCRAPE_SECONDS = 5


class Ingress:
    """Behind Serve's proxies. It is ready only once every stage is warm."""

    async def __init__(self, plan: Plan, workers: Handles) -> None:  # type: ignore[misc]
        await self._prepare(plan, workers)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_without_id(message: Message) -> None:
                if "headers" in message:  # the proxy adds the same one
                    message["headers"] = [x for x in message["headers"] if x[0] != b"x-request-id"]
                await send(message)

            await self._front(scope, receive, send_without_id)

        return app

    async def counts(self) -> list[Metric]:
        return own_counts(self._metrics)

    async def _prepare(self, plan: Plan, workers: Handles) -> None:
        config, self._metrics = plan.arrive(), Metrics()
        roles = [role for role in ROLES if role != DECODE or config.has_own_models]
        self._scraped = {role: workers[role] for role in roles}
        await (stages := RemoteStages(workers, plan.release)).connect(roles)
        store = await asyncio.to_thread(stores.open_store, config, self._metrics.cache_fills.inc)
        stores.start_upkeep(store, config.retention)
        service = Service(stages, store, self._metrics, config)
        self._front = create_app(service, config, self._metrics, self._gather)
        self._scraped[INGRESS] = await asyncio.to_thread(serve.get_deployment_handle, INGRESS)
        settle()

    async def _gather(self) -> list[Metric]:
        """The metrics of every replica in the cluster, less those that do not answer."""

        async def ask(handle: DeploymentHandle[Any]) -> list[Metric]:
            with suppress(RayServeException, TimeoutError):
                replies = await handle.broadcast("counts").results_async(
                    timeout_s=_SCRAPE_SECONDS, return_exceptions=True
                )
                return [x for reply in replies if isinstance(reply, list) for x in reply]
            return []

        return merged(await asyncio.gather(*map(ask, self._scraped.values())))


class ListeningIngress(Listening, Ingress):
    """On the port of `signqa serve`."""

    async def __init__(self, plan: Plan, workers: Handles) -> None:  # type: ignore[misc]
        await self._prepare(plan, workers)
        self._listen(self._front, plan.config)
