"""Finds the photo that a file of questions names."""

import os
import re
import unicodedata
from collections import defaultdict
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

    def locate(self, name: str) -> photos.Photo:
        """The stored id or the path that `name` stands for. A missing file fails when read."""
        if is_image_id(name):
            return name
        # macOS and Linux keep the same Vietnamese name in different Unicode forms.
        for form in (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))):
            if os.path.isfile(self._path / form):  # noqa: PTH113 (`is_file` raises on long names)
                return self._path / form
        # ViVQA gives only COCO's number: 42 for COCO_val2014_000000000042.jpg.
        number = _NUMBER.match(name.removesuffix(".0"))  # as pandas writes a column with a gap
        found = self._by_number[number[1]] if number else []
        if len(found) > 1:
            raise SignqaError(f"image {name} may be {found[0]} or {found[1]}: give its file name")
        return found[0] if found else self._path / name

    @cached_property
    def _by_number(self) -> defaultdict[str, list[Path]]:
        files = defaultdict(list)
        for path in map(Path, photos.find([str(self._path)])):
            if number := _NUMBER.search(path.stem):
                files[number[1]].append(path)
        return files
