"""The page at `/`: static files that hold no secret, so they are served without a key."""

from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def routes() -> list[Route]:
    """`/`, and the files that it loads from `/page/`."""
    return [
        _route(file.name, file.read_bytes(), media_type)
        for file in files(__name__).iterdir()
        if (media_type := _TYPES.get(file.name.rpartition(".")[2]))
    ]


def _route(name: str, content: bytes, media_type: str) -> Route:
    async def serve(request: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return Route("/" if name == "index.html" else f"/page/{name}", serve, include_in_schema=False)
