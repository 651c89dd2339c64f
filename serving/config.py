"""What the command tells the driver and the replica."""

from dataclasses import dataclass

from signqa.errors import SignqaError
from signqa.settings import Settings

# How long requests in flight have to finish once the server is told to stop.
DRAIN_SECONDS = 30


class ServerError(SignqaError):
    """The server cannot start, or cannot go on."""


@dataclass(frozen=True)
class ServerConfig:
    """Without `ray_address`, the server starts a Ray of its own."""

    host: str
    port: int
    settings: Settings
    ray_address: str | None

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"
