"""The routes."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from serving import bodies, schemas
from serving.errors import EXPECTED, ErrorResponse, describe
from serving.guard import LocalOnly
from serving.metrics import Measured, Metrics
from serving.service import Service


def create_app(service: Service, metrics: Metrics, local_name: str | None) -> ASGIApp:
    """`local_name` is the server's host if that is on loopback."""
    app = FastAPI(
        title="signqa",
        summary="Answers questions about photos of Vietnamese signboards.",
        version=version("signqa"),
        redoc_url=None,
        responses={"default": {"model": schemas.Error, "description": "An error and its cause"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*EXPECTED, HTTPException, Exception), _on_error),
    )
    _add_answers(app, service)
    _add_images(app, service)
    _add_monitoring(app, metrics)
    return Measured(app if local_name is None else LocalOnly(app, local_name), metrics)


async def _on_error(request: Request, error: Exception) -> Response:
    return ErrorResponse(error)


# Routes return responses, which FastAPI sends as they are: `response_model` only documents them.
def _add_answers(app: FastAPI, service: Service) -> None:
    @app.post("/v1/answer", response_model=schemas.Answer, openapi_extra=schemas.QUERY_BODY)
    async def answer(request: Request) -> Response:
        """Answers a question about a stored photo or a new one, which is then stored."""
        return JSONResponse((await service.ask(*await bodies.query(request))).to_json())

    @app.post("/v1/answers", response_model=schemas.Answers, openapi_extra=schemas.QUERIES_BODY)
    async def answers(request: Request) -> Response:
        """Answers many questions. An item that fails has an error in its place."""
        outcomes = await asyncio.gather(*map(answer_item, await bodies.items(request)))
        return JSONResponse({"answers": outcomes})

    async def answer_item(item: object) -> dict[str, Any]:
        try:
            return (await service.ask(*await bodies.query_from(item))).to_json()
        except EXPECTED as error:
            return describe(error)[1]


def _add_images(app: FastAPI, service: Service) -> None:
    @app.post("/v1/images", response_model=schemas.Image, openapi_extra=schemas.UPLOAD_BODY)
    async def add_image(request: Request) -> Response:
        """Reads a photo and stores its text. The reply comes once that is on disk."""
        return JSONResponse((await service.read(await bodies.upload(request))).to_json())

    @app.get("/v1/images/{image_id}", response_model=schemas.Image)
    async def get_image(image_id: str) -> Response:
        """A stored photo's text."""
        return JSONResponse((await service.read(image_id)).to_json())

    @app.delete("/v1/images/{image_id}", status_code=204)
    async def delete_image(image_id: str) -> None:
        """Removes all that the store holds for a photo."""
        await service.delete(image_id)


def _add_monitoring(app: FastAPI, metrics: Metrics) -> None:
    @app.get("/healthz")
    async def health() -> schemas.Status:
        """The server is running."""
        return schemas.Status(status="ok")

    @app.get("/readyz")
    async def readiness() -> schemas.Status:
        """The server can answer. Its port is open only while the models are loaded."""
        return schemas.Status(status="ready")

    @app.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)
