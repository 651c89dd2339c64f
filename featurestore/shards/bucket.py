"""The objects under a store's URL. Each appears whole or not at all, and never changes."""

import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from featurestore.disk import sync_folder
from featurestore.errors import DamagedRecord, StoreError
from featurestore.shards.urls import local_path, locate, without_credentials

Part = TypeVar("Part")
Parser = Callable[[Callable[[int], bytes], int], Part]  # given `read` and the object's size

SHARDS = "shards"
_SHARD = re.compile(r"[0-9]{20}-[0-9a-f]{16}\.shard")
_TOMBSTONE = re.compile(r"[0-9]{20}-[0-9a-f]{64}")


class MissingObject(DamagedRecord):
    """It has been removed since it was listed or indexed."""


def shard_name(folder: str, time: int) -> str:
    """`time` is in Unix nanoseconds, as in every object's name."""
    return f"{folder}/{time:020}-{secrets.token_hex(8)}.shard"


def heir_of(name: str) -> str:
    """A name for the shard that replaces this one. It has the same time, and sorts just after."""
    start, _, end = name.removesuffix(".shard").rpartition("-")
    return f"{start}-{(int(end, 16) + 1 + secrets.randbits(24)) % 2**64:016x}.shard"


def time_of(name: str) -> int:
    return int(name.rpartition("/")[2][:20])


class Bucket:
    """Thread-safe. Names are relative to the URL."""

    def __init__(self, url: str) -> None:
        self.url = without_credentials(url).removesuffix("/")
        with self._store_errors():
            self._files, self._root = locate(url)

    def check(self) -> None:
        """Raises if the server cannot be reached, or refuses us."""
        self.shards("none")

    def shards(self, folder: str = SHARDS) -> list[str]:
        """Oldest first."""
        return self._list(folder, _SHARD)

    def tombstones(self) -> dict[str, str]:
        """The image id that each one deletes, oldest first."""
        return {name: name[-64:] for name in self._list("deleted", _TOMBSTONE)}

    def bury(self, image_id: str, time: int) -> str:
        """Writes a tombstone, and returns its name."""
        self.write(name := f"deleted/{time:020}-{image_id}", b"")
        return name

    def write(self, name: str, data: bytes) -> None:
        """Returns once it is durable."""
        with self._store_errors():
            if local_path(self.url):
                _write_atomically(Path(self._root, name), data)
            else:
                with self._files.open_output_stream(f"{self._root}/{name}") as stream:
                    stream.write(data)

    def read(self, name: str, parse: Parser[Part], start: int = 0) -> Part:
        subject = f"the shard {self.url}/{name}"
        with self._store_errors():
            try:
                with self._files.open_input_file(f"{self._root}/{name}") as file:
                    file.seek(min(start, size := file.size()))
                    return parse(file.read, size)
            except FileNotFoundError as error:
                raise MissingObject(f"{subject} is missing") from error
            except DamagedRecord as error:
                raise DamagedRecord(f"{subject} is damaged: {error}") from error
            except StoreError as error:
                raise type(error)(f"cannot read {subject}: {error}") from error

    def remove(self, name: str) -> None:
        with self._store_errors(), suppress(FileNotFoundError):
            self._files.delete_file(f"{self._root}/{name}")

    def _list(self, folder: str, pattern: re.Pattern[str]) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(f"{self._root}/{folder}", allow_not_found=True)
        with self._store_errors():
            names = [file.base_name for file in self._files.get_file_info(selector)]
        return sorted(f"{folder}/{name}" for name in names if pattern.fullmatch(name))

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the store at {self.url}: {error}") from error


def _write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
