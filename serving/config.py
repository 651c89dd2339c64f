"""What the command tells the driver and the replicas."""

import hashlib
import hmac
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from signqa.errors import BadSetting, SignqaError
from signqa.settings import Settings

# How long requests in flight have to finish once the server is told to stop.
DRAIN_SECONDS = 30
DEFAULT_MODEL = "signqa"
KEY_VARIABLE, ASK_KEY_VARIABLE = "SIGNQA_API_KEY", "SIGNQA_ASK_KEY"
DEFAULTS = {"store_limit": "10GB", "max_wait": "200ms", "timeout": "120s", "cache_size": "4GB"}

Access = Literal["full", "ask"]


class ServerError(SignqaError):
    """The server cannot start, or cannot go on."""


@dataclass(frozen=True)
class Keys:
    """Holds only hashes, so no key reaches Ray, a log or a traceback."""

    hashes: Mapping[bytes, Access] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, full: Iterable[str], ask: Iterable[str]) -> Self:
        hashes: dict[bytes, Access] = {_hash(key): "full" for key in full}
        for key in ask:
            if hashes.setdefault(_hash(key), "ask") != "ask":
                raise BadSetting("the same key is given as a full key and as an ask-only one")
        return cls(hashes)

    def __bool__(self) -> bool:
        return bool(self.hashes)

    def access(self, key: bytes) -> Access | None:
        """Takes the same time whichever key matches, and however much of it."""
        given, found = hashlib.sha256(key).digest(), None
        for known, access in self.hashes.items():
            if hmac.compare_digest(known, given):
                found = access
        return found


def _hash(key: str) -> bytes:
    if not re.fullmatch("[!-~]+", key):
        raise BadSetting("a key must be ASCII letters, digits or punctuation, with no spaces")
    return hashlib.sha256(key.encode()).digest()


@dataclass(frozen=True)
class ServerConfig:
    """Times are in seconds. Without `ray_address`, the server starts a Ray of its own."""

    settings: Settings
    models: Mapping[str, Path | None]
    keys: Keys
    no_auth: bool
    allowed_hosts: tuple[str, ...]
    retention: float | None
    store_limit: int
    max_wait: float
    timeout: float
    shared_store: str | None
    cache_size: int
    host: str = "127.0.0.1"
    port: int = 8000
    replicas: int = 1
    split: bool = False
    max_replicas: int = 1
    ray_address: str | None = None

    @property
    def has_own_models(self) -> bool:
        """Whether any model may decode, or take more of a photo than its text."""
        return bool(self.settings.answerer or self.models or self.settings.captioner)

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"
