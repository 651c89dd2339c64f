"""Photos to train on, with their features from the store. Missing features are made and stored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from featurestore.records import WORDS, Reading
from featurestore.store import FeatureStore
from signqa.cli.output import with_progress
from signqa.errors import MissingFeatures, SignqaError, UnknownImage
from signqa.features import Features, Needs
from signqa.pipeline import Pipeline
from signqa.storing.cached_reader import PhotoInput, Stored
from signqa.tables.gold import read_gold
from signqa.tables.named_photos import locate
from signqa.tables.photo_folder import PhotoFolder
from training.labelled import LabelledQuestion, questions_of

# Roles alone take any model's features, as long as all the photos have the same one's.
Roles = Needs | Iterable[str]


@dataclass(frozen=True, eq=False)
class StoredPhoto:
    """`lines` is its transcript, if it has one."""

    name: str
    image_id: str
    reading: Reading
    store: FeatureStore = field(repr=False)
    needs: Mapping[str, str]
    qa: Sequence[LabelledQuestion] = ()
    lines: Sequence[str] = ()

    def features(self) -> Features:
        """Read at each call, as a corpus's arrays may not fit in memory. Needs the store open."""
        arrays = {}
        for role, fingerprint in self.needs.items():
            if (found := self.store.get_arrays(self.image_id, fingerprint)) is None:
                raise MissingFeatures(f"{self.name}: the store has lost its {role} features")
            arrays[role] = found
        return Features(self.reading.width, self.reading.height, self.reading.lines, arrays)


@dataclass(frozen=True)
class StoredSet:
    """`needs` has the fingerprints that all the photos' arrays come from."""

    photos: list[StoredPhoto]
    needs: dict[str, str]


def load_stored(gold: Path, images: Path | None, pipeline: Pipeline, roles: Roles) -> StoredSet:
    """Takes every layout that `signqa evaluate` takes. Photos lie beside the file by default."""
    rows = read_gold(gold)
    found = stored_photos([row.image for row in rows], images or gold.parent, pipeline, roles)
    photos = [
        replace(photo, qa=questions_of(row), lines=row.lines)
        for photo, row in zip(found.photos, rows, strict=True)
    ]
    return StoredSet(photos, found.needs)


def stored_photos(
    names: Sequence[str], folder: Path, pipeline: Pipeline, roles: Roles
) -> StoredSet:
    """A name is a file in the folder or, failing that, an id or a corpus name in the store."""
    wanted = dict(roles) if isinstance(roles, Mapping) else dict.fromkeys(roles)
    files, store = PhotoFolder(folder), pipeline.store
    # Every name is checked before any time is spent on features.
    sources = [_source(name, files, store, folder) for name in names]
    if WORDS in wanted and sources and not wanted[WORDS]:
        wanted[WORDS] = _imported_words(sources[0], pipeline)
    outcomes = with_progress(pipeline.features_stream(sources, wanted), len(names), "Loading")
    photos, needs = [], dict[str, str]()
    for name, outcome in zip(names, outcomes, strict=True):
        if isinstance(outcome, SignqaError):
            raise SignqaError(f"{name}: {outcome}")
        for role, fingerprint in wanted.items():
            own = fingerprint or _maker(pipeline, outcome.image_id, role)
            if needs.setdefault(role, own) != own:
                raise MissingFeatures(
                    f"{names[0]} and {name} have {role} features from different models "
                    f"({needs[role][:12]} and {own[:12]}): precompute or import them all with one"
                )
        photos.append(StoredPhoto(name, outcome.image_id, outcome.reading, store, needs))
    return StoredSet(photos, needs)


def _source(name: str, files: PhotoFolder, store: FeatureStore, folder: Path) -> PhotoInput:
    found = locate(name, files, store)
    if isinstance(found, Path) and not os.path.lexists(found):
        raise UnknownImage(f"no such photo, in {folder} or in the store: {name}")
    return Stored(found) if isinstance(found, str) else found


def _imported_words(source: PhotoInput, pipeline: Pipeline) -> str | None:
    """Where another reader's text stands in, its words do too, even if ours could be made."""
    if isinstance(source, Stored):
        with suppress(UnknownImage):  # reported later, with the photo's name
            if (found := pipeline.lookup(source.reference)).stale:
                return pipeline.store.newest(found.image_id, WORDS)
    return None


def _maker(pipeline: Pipeline, image_id: str, role: str) -> str:
    model = pipeline.supply.models.get(role)
    if model and model.fingerprint in pipeline.store.models_of(image_id):
        return model.fingerprint
    if newest := pipeline.store.newest(image_id, role):
        return newest
    raise MissingFeatures(f"the store is full, and did not keep the {role} features")
