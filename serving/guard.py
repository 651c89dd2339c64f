"""Who may use the store: holders of a key or, if there are no keys, anyone but another site."""

import re
from collections.abc import Mapping

from serving.config import Access, ServerConfig
from serving.errors import Forbidden, Unauthorized

# The page, the API's description and the probes hold no secret.
PRIVATE = ("/v1/", "/metrics")


class Guard:
    def __init__(self, config: ServerConfig) -> None:
        self._keys = config.keys
        names = "|".join(map(re.escape, ("localhost", config.host, *config.allowed_hosts)))
        # No site can own an address as it owns a name. Any port will do: there may be a tunnel.
        hosts = rf"(\d+(\.\d+){{3}}|\[[\da-f:.]+\]|{names})(:\d+)?"
        self._host = re.compile(hosts.encode(), re.IGNORECASE)

    def access(self, path: str, headers: Mapping[bytes, bytes]) -> Access | None:
        """None on a public path. Raises `Unauthorized` or `Forbidden`."""
        if not path.startswith(PRIVATE):
            return None
        if not self._keys:
            self._refuse_other_sites(headers)
            return "full"
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorized("a key is needed: send the header Authorization: Bearer KEY")
        if (access := self._keys.access(key.strip())) is None:
            raise Unauthorized("the key is not one of this server's")
        return access

    def _refuse_other_sites(self, headers: Mapping[bytes, bytes]) -> None:
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        # A site can point its own name at this server, and its page may then read our replies.
        if not self._host.fullmatch(host):
            raise Forbidden("the Host header must be localhost, an IP address or an --allow-host")
        # Any page may post a form, even though it cannot read the reply.
        if origin is not None and origin.partition(b"://")[2] != host:
            raise Forbidden("the Origin header names another site")
        # A script tag sends no Origin, and its page learns whether the reply was a 404.
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            raise Forbidden("the Sec-Fetch-Site header shows that another site sent this")


def require_full(access: Access | None, deed: str) -> None:
    if access != "full":
        raise Forbidden(f"this key may only ask, and cannot {deed}")
