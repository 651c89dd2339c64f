"""A folder of photos, and the names by which tables refer to them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from featurestore.codec import is_image_id
from signqa import photos
from signqa.errors import SignqaError

_NUMBER = re.compile(r"0*([0-9]+)\Z")


class PhotoFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise SignqaError(f"{path} is not a folder")
        self._path = path

    def listing(self) -> Iterator[tuple[Path, str]]:
        """Each photo at any depth, in name order, with the name that `precompute` would give."""
        for path in map(Path, photos.find([str(self._path)])):
            yield path, unicodedata.normalize("NFC", str(path.relative_to(self._path)))

    def locate(self, name: str) -> photos.Photo:
        """The stored id or the path that `name` stands for. A missing file fails when read."""
        if is_image_id(name):
            return name
        for form in name, name.replace("\\", "/"):  # as Windows writes a path
            path = self._path / photos.existing_spelling(form, self._path)
            if os.path.isfile(path):  # noqa: PTH113 (`is_file` raises on long names)
                return path
        # ViVQA gives only COCO's number: 42 for COCO_val2014_000000000042.jpg.
        number = _NUMBER.match(name.removesuffix(".0"))  # as pandas writes a column with a gap
        found = self._by_number[number[1]] if number else []
        if len(found) > 1:
            raise SignqaError(f"image {name} may be {found[0]} or {found[1]}: give its file name")
        return found[0] if found else self._path / name

    @cached_property
    def _by_number(self) -> defaultdict[str, list[Path]]:
        files = defaultdict(list)
        for path, _ in self.listing():
            if number := _NUMBER.search(path.stem):
                files[number[1]].append(path)
        return files
