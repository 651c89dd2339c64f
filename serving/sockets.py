"""The server's listening socket."""

import ipaddress
import os
import socket

from serving.config import ServerError


def listen(host: str, port: int, shared: bool = False) -> socket.socket:
    """Sets SO_REUSEADDR, so a restarted server gets its port back at once. Raises `ServerError`.

    Linux deals a `shared` port's connections out among all who listen on it.
    """
    place = f"cannot listen on {host} port {port}"
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise ServerError(f"{place}: unknown host") from error
    try:
        return socket.create_server(address, family=family, reuse_port=shared)
    except OSError as error:
        raise ServerError(f"{place}: {os.strerror(error.errno or 0)}") from error


def on_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback
