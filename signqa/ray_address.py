"""The address of a Ray cluster to join."""

import re
import socket

from signqa.errors import BadSetting, SignqaError

_ADDRESS = re.compile(r"\[?([\w.:-]+?)\]?:([0-9]{1,5})")


def check_address(address: str) -> None:
    """Ray itself would retry a wrong address for minutes, and take `local` as "start one"."""
    if address == "auto":
        return
    if not (match := _ADDRESS.fullmatch(address)) or int(match[2]) > 65535:
        raise BadSetting(f"the Ray address must be HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((match[1], int(match[2])), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise SignqaError(f"cannot join Ray at {address}: {error}") from error
