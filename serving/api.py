"""The routes."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.core import Metric
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from serving import bodies, openapi, page, schemas
from serving.chat import Chat, add_chat
from serving.config import ServerConfig
from serving.errors import EXPECTED, Reply, error_reply
from serving.front import Front
from serving.guard import require_full
from serving.metrics import Metrics, Scrape
from serving.service import Service, in_full

MAX_HITS = 1000
Counts = Callable[[], Awaitable[list[Metric]]]  # gathers every replica's metrics
IdOrName = Annotated[str, Path(description="A photo's id, or its corpus name.")]


def create_app(service: Service, config: ServerConfig, metrics: Metrics, counts: Counts) -> ASGIApp:
    failures = (*EXPECTED, RequestValidationError, HTTPException, Exception)
    app = FastAPIOffline(
        title="signqa",
        summary="Answers questions about photos of Vietnamese signboards.",
        version=version("signqa"),
        redoc_url=None,
        static_url="/docs/files",
        swagger_ui_parameters={"validatorUrl": None},  # or it would send our address to a site
        redirect_slashes=False,
        responses={"default": {"model": schemas.Error, "description": "An error and its cause"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(failures, _on_error),
    )
    _add_answers(app, service)
    _add_images(app, service)
    add_chat(app, service)
    _add_monitoring(app, service, counts)
    app.router.routes.extend(page.routes())
    parsed = (schemas.Query, schemas.Queries, schemas.PhotoFields, Chat)
    openapi.complete(app, parsed, needs_key=bool(config.keys))
    gates = {
        "/v1/answer": service.questions,
        "/v1/chat/completions": service.questions,
        "/v1/answers": service.batches,
        "/v1/images": service.photos.gate,
        "/v1/caption": service.captions,
    }
    paths = {getattr(route, "path", "other") for route in app.routes}
    return Front(app, config, metrics, gates, paths)


async def _on_error(request: Request, error: Exception) -> Response:
    return error_reply(error)


# Routes return responses, which FastAPI sends as they are: `response_model` only documents them.
def _add_answers(app: FastAPI, service: Service) -> None:
    one = openapi.body(json=schemas.Query, form=schemas.Query)
    many = openapi.body(json=schemas.Queries)
    photo = openapi.body(json=schemas.PhotoFields, form=schemas.PhotoFields)

    @app.post("/v1/answer", response_model=schemas.Answer, openapi_extra=one)
    async def answer(request: Request) -> Response:
        """Answers a question about a stored photo or a new one, which is then stored."""
        return Reply(await service.ask(await bodies.query(request)))

    @app.post("/v1/answers", response_model=schemas.Answers, openapi_extra=many)
    async def answers(request: Request) -> Response:
        """Answers many questions. An item that fails has an error in its place."""
        return Reply({"answers": await service.ask_many(await bodies.queries(request))})

    @app.post("/v1/caption", response_model=schemas.Caption, openapi_extra=photo)
    async def caption(request: Request) -> Response:
        """Describes a photo, if the server was given a captioner."""
        return Reply(await service.caption(await bodies.photo(request)))


def _add_images(app: FastAPI, service: Service) -> None:
    upload = openapi.body(form=schemas.UploadFields, raw=True)

    @app.post("/v1/images", response_model=schemas.Image, openapi_extra=upload)
    async def add_image(request: Request, store: schemas.Keep = True) -> Response:
        """Reads a photo and stores it. The reply comes once that is on disk."""
        found = await service.photos.read(await bodies.upload(request))  # which looks at `store`
        return error_reply(found.refusal) if found.refusal else Reply(in_full(found))

    @app.get("/v1/images/{image_id:path}", response_model=schemas.Image)
    async def get_image(request: Request, image_id: IdOrName) -> Response:
        """A stored photo's text."""
        return Reply(in_full(await service.photos.read(bodies.stored_photo(request, image_id))))

    @app.delete("/v1/images/{image_id:path}", status_code=204)
    async def delete_image(request: Request, image_id: IdOrName) -> None:
        """Removes all that the store holds for a photo."""
        require_full(request.auth, "delete")
        await service.photos.delete(image_id)

    @app.get("/v1/search", response_model=schemas.Hits)
    async def search(
        request: Request,
        q: Annotated[str, Query(description="With or without diacritics.", examples=["pho bo"])],
        limit: Annotated[int, Query(ge=1, le=MAX_HITS)] = 20,
    ) -> Response:
        """Finds stored photos by what is written in them."""
        require_full(request.auth, "search")
        await request.receive()  # from here on, a client that leaves is noticed
        return Reply({"results": [hit.to_json() for hit in await service.search(q, limit)]})


def _add_monitoring(app: FastAPI, service: Service, counts: Counts) -> None:
    @app.get("/v1/access")
    async def access(request: Request) -> schemas.Rights:
        """What the request's key may do."""
        return schemas.Rights(access=request.auth)

    @app.get("/healthz")
    async def health() -> schemas.Status:
        """The server is running."""
        return schemas.Status(status="ok")

    @app.get("/readyz")
    async def readiness() -> schemas.Status:
        """The server can answer. Until every stage is warm, nothing replies here."""
        return schemas.Status(status="ready")

    @app.get("/metrics", response_class=Response)
    async def prometheus_metrics(request: Request) -> Response:
        """Metrics in Prometheus's text format, of all replicas."""
        require_full(request.auth, "read the metrics")
        scrape = Scrape(await counts(), service.store, service.lineup)
        return Response(await asyncio.to_thread(scrape.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)
