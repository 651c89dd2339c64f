"""Describes the bodies that routes parse themselves, which FastAPI cannot see."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from serving.guard import PRIVATE

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}


def body(
    *, json: type[BaseModel] | None = None, form: type[BaseModel] | None = None, raw: bool = False
) -> dict[str, Any]:
    """A route's `openapi_extra`. A form has the model's fields, with the photo as a file."""
    schemas: dict[str, Any] = {}
    if json:
        schemas["application/json"] = {"$ref": _REFERENCE.format(model=json.__name__)}
    if form:
        fields = form.model_json_schema()
        properties = fields["properties"] | {"image": _FILE}
        properties.pop("image_id", None)
        required = [*fields.get("required", []), "image"]
        schemas["multipart/form-data"] = {
            "type": "object",
            "properties": properties,
            "required": required,
        }
    if raw:
        schemas["application/octet-stream"] = _FILE
    content = {kind: {"schema": schema} for kind, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def complete(app: FastAPI, bodies: Iterable[type[BaseModel]], needs_key: bool) -> None:
    """Adds the bodies' schemas and the key to the description, which FastAPI keeps."""
    description = app.openapi()
    _, found = models_json_schema([(m, "validation") for m in bodies], ref_template=_REFERENCE)
    description["components"]["schemas"] |= found["$defs"]
    if needs_key:
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in description["paths"].items():
            for operation in operations.values():
                operation["security"] = [{"key": []}] if path.startswith(PRIVATE) else []
