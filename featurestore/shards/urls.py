"""The file system behind an `s3://` or `file://` URL."""

import os
import re
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_S3 = re.compile(r"s3://([\w.-]+(?:/.*)?)", re.DOTALL)


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None


def local_path(text: str) -> str | None:
    """The path that a `file:///` URL, or a plain path, stands for."""
    if text.startswith("file:///"):
        return unquote(text.removeprefix("file://"), errors="surrogateescape")
    return None if is_url(text) else text


def locate(url: str) -> tuple["FileSystem", str]:
    """The file system, and the path in it. An S3 key is taken as written. Raises `OSError`."""
    from pyarrow.fs import LocalFileSystem

    if path := local_path(url):
        return LocalFileSystem(), path
    # URLs are stored and printed, so one that holds a secret is refused.
    if not (match := _S3.fullmatch(url)):
        raise OSError("a URL must be s3://BUCKET/KEY or file:///PATH, without credentials")
    if "//" in match[1]:
        raise OSError("a key cannot have an empty part (//)")
    setting = os.environ.get
    region = setting("AWS_REGION") or setting("AWS_DEFAULT_REGION")
    endpoint = setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL")
    return _s3(region, endpoint), match[1].removesuffix("/")


def without_credentials(url: str) -> str:
    """For messages."""
    return re.sub(r"://[^/:]*:[^@]*@", "://", url)


@cache
def _s3(region: str | None, endpoint: str | None) -> "FileSystem":
    # Short of a key or a region, the SDK would ask the cloud's metadata address for one.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    from pyarrow.fs import S3FileSystem

    # A delayed open sends a small object in one request rather than three.
    return S3FileSystem(region=region, endpoint_override=endpoint, allow_delayed_open=True)
