"""Lists, reads and publishes the shards under a URL."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from featurestore.batch import Batch
from featurestore.errors import DamagedRecord, StoreError, StoreMissing, UnsupportedFormat
from featurestore.shards import layout
from featurestore.shards.prefetch import prefetch
from featurestore.shards.urls import local_path, locate, without_credentials

Part = TypeVar("Part")
Parser = Callable[[Callable[[int], bytes], int], Part]

_NAME = re.compile(r"[0-9]{20}-[0-9a-f]{16}\.shard")


def read_batches(url: str) -> Iterator[Batch]:
    """Every shard's batch, oldest first. A damaged shard is raised after all the sound ones."""
    return ShardFolder(url, create=False).read(layout.read_batch, ahead=4)


class ShardFolder:
    """`names` has the shards that were there on opening, oldest first."""

    def __init__(self, url: str, create: bool) -> None:
        from pyarrow.fs import FileSelector

        self._url = without_credentials(url).removesuffix("/")
        with self._store_errors():
            self._files, root = locate(url)
            self._path = f"{root}/shards"
            found = self._files.get_file_info(FileSelector(self._path, allow_not_found=True))
        self.names = sorted(file.base_name for file in found if _NAME.fullmatch(file.base_name))
        if not self.names and not create:
            raise StoreMissing(f"there are no shards in {self._url}")
        self._newest = int(self.names[-1][:20]) if self.names else 0

    def read(self, parse: Parser[Part], ahead: int) -> Iterator[Part]:
        damaged = []
        reads = (partial(self._read, name, parse) for name in self.names)
        parts: Iterator[Part | DamagedRecord] = prefetch(reads, ahead)
        for part in parts:
            if isinstance(part, DamagedRecord):
                damaged.append(part)
            else:
                yield part
        if damaged:
            others = f" (and {len(damaged) - 1} more)" if damaged[1:] else ""
            raise DamagedRecord(f"{damaged[0]}{others}: remove it, and precompute again")

    def publish(self, batch: Batch) -> None:
        """Adds a shard, which appears whole or not at all."""
        # A clock that is behind must not put this shard before the ones that it corrects.
        self._newest = max(time.time_ns(), self._newest + 1)
        path = f"{self._path}/{self._newest:020}-{secrets.token_hex(8)}.shard"
        data = layout.pack(batch)
        with self._store_errors():
            if local_path(self._url):
                _write_atomically(Path(path), data)
            else:
                with self._files.open_output_stream(path) as stream:
                    stream.write(data)

    def _read(self, name: str, parse: Parser[Part]) -> Part | DamagedRecord:
        shard = f"the shard {self._url}/shards/{name}"
        with self._store_errors(), self._files.open_input_file(f"{self._path}/{name}") as file:
            try:
                return parse(file.read, file.size())
            except DamagedRecord as error:
                return DamagedRecord(f"{shard} is damaged: {error}")
            except UnsupportedFormat as error:
                raise UnsupportedFormat(f"cannot read {shard}: {error}") from error

    @contextmanager
    def _store_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the store at {self._url}: {error}") from error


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
