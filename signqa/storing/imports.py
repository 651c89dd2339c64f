"""Imports feature files: repairs their text, joins it into lines, and finds photos and models."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurestore.importing.files import Entry, entries, feature_files
from featurestore.importing.filing import Filer, Original
from featurestore.importing.found import BadFeatureFile, Found
from featurestore.importing.names import plain_name
from featurestore.records import OCR, REGIONS, WORDS, Reading
from featurestore.words import Words
from signqa import images, photos
from signqa.backends.graph import Array
from signqa.bundle import Bundle, Role
from signqa.errors import BadBundle, SignqaError, reason
from signqa.settings import bundle_path
from signqa.spotting.alphabet import repair_tones
from signqa.spotting.lines import in_lines
from signqa.spotting.spotter import Spotter
from signqa.vision import vinvl
from signqa.vision.regions import RegionDetector

_SAME_WORD = 0.7  # of two boxes' union; tilted neighbours share less


class Outcome(NamedTuple):
    place: str
    image_id: str = ""
    roles: Sequence[str] = ()
    error: str = ""


def list_files(sources: Sequence[Path]) -> list[Path]:
    files = []
    for source in sources:
        try:
            files += feature_files(source)
        except (BadFeatureFile, OSError) as error:
            raise SignqaError(f"cannot import {source}: {reason(error)}") from error
    return files


def fingerprints_of(reader: str | None, regions: str | None) -> dict[str, str]:
    """By role, for the bundles that are given."""

    def checked(reference: str, role: Role, kind: str) -> Path:
        path = bundle_path(reference)
        if path is None or Bundle(role, path).manifest.kind != kind:
            raise BadBundle(f"{reference} did not make these: it is not a {kind} export")
        return path

    found = {}
    if reader:
        spotter = Spotter(checked(reader, "reader", "swintextspotter"))
        found = {OCR: spotter.fingerprint, WORDS: spotter.words_fingerprint}
    if regions:
        found[REGIONS] = RegionDetector(checked(regions, "regions", vinvl.KIND)).fingerprint
    return found


class Originals:
    """A folder's photos at any depth, by their plain names."""

    def __init__(self, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise SignqaError(f"{folder} is not a folder")
        self._folder, self._paths = folder, defaultdict[str, list[Path]](list)
        for path in map(Path, photos.find([str(folder)] if folder else [])):
            for name in {path.name, path.relative_to(folder or "").as_posix()}:
                self._paths[plain_name(name)].append(path)

    def find(self, name: str, prefix: str) -> tuple[Original | None, Array | None]:
        """With its pixels."""
        if self._folder is None:
            return None, None
        paths = self._paths.get(plain_name(prefix + name)) or self._paths.get(plain_name(name), [])
        if len(paths) != 1:
            raise BadFeatureFile(f"{self._folder} has {len(paths) or 'no'} photos named {name}")
        try:
            pixels = images.decode(data := photos.load(paths[0]))
        except SignqaError as error:
            raise BadFeatureFile(f"{paths[0]}: {error}") from error
        own_name = paths[0].relative_to(self._folder).as_posix()
        shown = own_name if own_name.startswith(prefix) else prefix + own_name
        return Original(images.image_id(data), shown, (pixels.shape[1], pixels.shape[0])), pixels


def import_files(
    files: Sequence[Path], filer: Filer, originals: Originals, prefix: str
) -> Iterator[Outcome]:
    """An outcome for each photo of each file. They are all on disk once it ends."""

    def add(entry: Entry) -> Outcome:
        try:
            found = list(map(_repaired, entry.read()))
            original, pixels = originals.find(entry.name, prefix)
            lines = partial(_reading, pixels=pixels)
            image_id = filer.add(prefix + entry.name, found, lines, original)
        except (BadFeatureFile, OSError) as error:
            return Outcome(entry.place, error=reason(error))
        return Outcome(entry.place, image_id, [own.role for own in found])

    yield from map(add, chain.from_iterable(map(entries, files)))
    filer.flush()


def _repaired(found: Found) -> Found:
    if not isinstance(words := found.features, Words):
        return found
    return replace(found, features=replace(words, texts=list(map(repair_tones, words.texts))))


def _reading(words: Words, pixels: Array | None) -> Reading:
    """The files were written without suppression, so they may have a word twice."""
    boxes = words.boxes.astype(np.float32)  # as stored, so that lines are the same when made again
    words = replace(words, boxes=boxes)
    starts = np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = (np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - starts).clip(0).prod(2)
    areas = shared.diagonal()
    same = shared > _SAME_WORD * (areas[:, None] + areas - shared)
    kept: list[int] = []
    for row in np.argsort(-words.scores, kind="stable").tolist():
        if not same[row, kept].any():
            kept.append(row)
    return in_lines(words.take(sorted(kept)), pixels)[0]
