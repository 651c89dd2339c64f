"""The server's options as people write them, for the command and for a Serve config."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ByteSize, TypeAdapter

from featurestore.shards.urls import is_url
from serving.config import DEFAULT_MODEL, DEFAULTS, Keys, ServerConfig
from signqa.errors import BadSetting
from signqa.settings import Settings, bundle_path

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SMALLEST_CACHE = 10**6


class Options(BaseModel):
    model: tuple[str, ...] = ()
    no_auth: bool = False
    allow_host: tuple[str, ...] = ()
    retention: str | None = None
    store_limit: str = DEFAULTS["store_limit"]
    max_wait: str = DEFAULTS["max_wait"]
    timeout: str = DEFAULTS["timeout"]
    shared_store: str | None = None
    cache_size: str = DEFAULTS["cache_size"]

    def config(self, settings: Settings, keys: Keys, **placement: Any) -> ServerConfig:
        """Raises `BadSetting`."""
        if self.shared_store and not is_url(self.shared_store):
            raise BadSetting("--shared-store takes a URL such as s3://BUCKET/PREFIX")
        if (cache_size := parse_size("--cache-size", self.cache_size)) < _SMALLEST_CACHE:
            raise BadSetting(f"--cache-size must be at least 1MB, not {self.cache_size!r}")
        retention = self.retention
        return ServerConfig(
            settings=settings,
            models=_models(self.model),
            keys=keys,
            no_auth=self.no_auth,
            allowed_hosts=self.allow_host,
            retention=None if retention is None else _seconds("--retention", retention, bare=False),
            store_limit=parse_size("--store-limit", self.store_limit),
            max_wait=_seconds("--max-wait", self.max_wait, bare=False),
            timeout=_seconds("--timeout", self.timeout),
            shared_store=self.shared_store,
            cache_size=cache_size,
            **placement,
        )


def _models(pairs: Iterable[str]) -> dict[str, Path | None]:
    models: dict[str, Path | None] = {}
    for pair in pairs:
        if not (match := re.fullmatch(r"([\w.-]{1,64})=(.+)", pair, re.ASCII)):
            raise BadSetting(f"--model takes NAME=BUNDLE, not {pair!r}")
        if match[1] in (DEFAULT_MODEL, *models):
            raise BadSetting(f"--model {pair}: there is a model of that name already")
        models[match[1]] = bundle_path(match[2])
    return models


def _seconds(option: str, text: str, bare: bool = True) -> float:
    """`bare` allows a number alone. But a retention of 30 means days, and a wait of 200 ms."""
    match = re.fullmatch(r"(\d{0,9}\.?\d{1,9}) ?(ms|[smhdw]?)", text, re.ASCII)
    if not match or not float(match[1]) or not (bare or match[2]):
        raise BadSetting(f"{option} takes a time such as 200ms, 90s, 12h or 30d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


def parse_size(option: str, text: str) -> int:
    try:
        if not re.fullmatch(r"\d*\.?\d+ ?([kmgt]i?)?b?", text, re.ASCII | re.IGNORECASE):
            raise ValueError(text)
        return int(TypeAdapter(ByteSize).validate_python(text.lower().removesuffix("b") + "b"))
    except ValueError as error:
        raise BadSetting(f"{option} takes a size such as 10GB, not {text!r}") from error
