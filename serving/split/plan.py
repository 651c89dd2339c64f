"""What the application's builder tells a replica."""

from dataclasses import dataclass, replace

from ray.util import get_node_ip_address

from serving.config import ServerConfig
from serving.private_ray import keep_replica_on_loopback
from signqa.settings import Settings

INGRESS = "ingress"


@dataclass(frozen=True)
class Plan:
    """All replicas of one build have the same `release`.

    With `folder_by_node`, the store's folder is the one in each node's own environment.
    """

    config: ServerConfig
    release: str
    folder_by_node: bool = False

    def arrive(self) -> ServerConfig:
        """Call it first in a replica's constructor, for the configuration on that node."""
        address = get_node_ip_address()  # type: ignore[no-untyped-call]
        if address in ("127.0.0.1", "::1"):
            keep_replica_on_loopback()
        if not self.folder_by_node:
            return self.config
        settings = replace(self.config.settings, store=Settings.resolve().store)
        return replace(self.config, settings=settings)
