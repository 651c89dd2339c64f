"""Adds to a photo's text the features that a model needs: from the store, or made and stored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from featurestore.batch import Batch
from featurestore.codec import Arrays
from featurestore.errors import DamagedRecord, StoreFull
from featurestore.records import REGIONS, VIT, WORDS
from featurestore.store import FeatureStore
from signqa import images
from signqa.batching import attempt, map_valid, run_isolated
from signqa.errors import BadImage, MissingFeatures, SignqaError
from signqa.features import FILE, Needs
from signqa.graph import Array, parallel_map
from signqa.photos import Photo, load
from signqa.results import ReadResult

_OPTIONS = {WORDS: "--reader and --quality", VIT: "--vision", REGIONS: "--regions"}


class ArrayModel(Protocol):
    fingerprint: str

    def extract(self, images: Sequence[Array]) -> list[Arrays]: ...


class Wanted(NamedTuple):
    """`file` is the photo, if the caller has it."""

    photo: ReadResult
    needs: Needs
    file: Photo | None = None


def lacking(photo: ReadResult, needs: Needs) -> list[str]:
    return [role for role in needs if role != FILE and role not in photo.arrays]


class FeatureSupply:
    """Thread-safe. A model never gets features other than those that it was trained on."""

    def __init__(self, store: FeatureStore, models: Mapping[str, ArrayModel]) -> None:
        self._store = store
        self.models = models

    def recall(self, photo: ReadResult, needs: Needs) -> ReadResult:
        """With whichever of the arrays the store has. Runs no model."""
        arrays = {}
        for role, trained_on in needs.items():
            model = self._maker(role, trained_on)
            if role in photo.arrays and model:
                arrays[role] = photo.arrays[role]
            elif role != FILE:
                own = model.fingerprint if model else self._store.newest(photo.image_id, role)
                if (found := self._stored(photo.image_id, trained_on or own)) is not None:
                    arrays[role] = found
        return replace(photo, arrays=arrays)

    def complete(self, items: Sequence[Wanted]) -> list[ReadResult | SignqaError]:
        """Each photo with all that its model needs."""
        photos = [self.recall(item.photo, item.needs) for item in items]
        files: dict[str, bytes | None] = {}
        due: dict[str, dict[str, None]] = {}  # by role, the ids in order
        for photo, (_, needs, given) in zip(photos, items, strict=True):
            roles = [role for role in lacking(photo, needs) if self._maker(role, needs[role])]
            if (roles or FILE in needs) and files.get(photo.image_id) is None:
                files[photo.image_id] = self._file(photo.image_id, given)
            for role in roles if files.get(photo.image_id) else ():
                due.setdefault(role, {})[photo.image_id] = None
        made = self._make(due, files)

        def finish(pair: tuple[ReadResult, Wanted]) -> ReadResult:
            photo, needs = pair[0], pair[1].needs
            arrays = dict(photo.arrays)
            for role in lacking(photo, needs):
                own = made.get((photo.image_id, role)) if self._maker(role, needs[role]) else None
                if isinstance(own, SignqaError):
                    raise own
                arrays[role] = own or self._stand_in(photo.image_id, role, needs[role])
            file = files[photo.image_id] if FILE in needs else None
            return replace(photo, arrays=arrays, file=file)

        return [attempt(finish, pair) for pair in zip(photos, items, strict=True)]

    def _make(
        self, due: Mapping[str, Mapping[str, None]], files: Mapping[str, bytes | None]
    ) -> dict[tuple[str, str], Arrays | SignqaError]:
        made: dict[tuple[str, str], Arrays | SignqaError] = {}
        for role, ids in due.items():
            model, batch = self.models[role], Batch()
            pixels = parallel_map(lambda own: attempt(images.decode, files[own] or b""), list(ids))
            outcomes = map_valid(partial(run_isolated, model.extract), pixels)
            for image_id, outcome in zip(ids, outcomes, strict=True):
                made[image_id, role] = outcome
                if not isinstance(outcome, SignqaError):
                    batch.add_arrays(image_id, model.fingerprint, outcome, role)
            with suppress(StoreFull):  # they can be made again
                self._store.commit(batch, existing_only=True)
        return made

    def _maker(self, role: str, trained_on: str | None) -> ArrayModel | None:
        model = self.models.get(role)
        return model if model and trained_on in (None, model.fingerprint) else None

    def _stored(self, image_id: str, fingerprint: str | None) -> Arrays | None:
        with suppress(DamagedRecord):
            return self._store.get_arrays(image_id, fingerprint) if fingerprint else None
        return None

    def _stand_in(self, image_id: str, role: str, trained_on: str | None) -> Arrays:
        """Without the photo's file, a model that takes any features gets the newest."""
        if not trained_on and (found := self._stored(image_id, self._store.newest(image_id, role))):
            return found
        if self._maker(role, trained_on):
            raise MissingFeatures(
                f"the store has neither this photo's {role} features nor its file: "
                "give the photo, or run `signqa precompute --backfill`"
            )
        origin = f"used in training ({trained_on[:12]})" if trained_on else "that makes them"
        raise MissingFeatures(f"{role} features are needed: pass the {_OPTIONS[role]} {origin}")

    def _file(self, image_id: str, given: Photo | None) -> bytes | None:
        if isinstance(given, bytes):
            return given
        with suppress(DamagedRecord):
            if kept := self._store.kept_photo(image_id):
                return kept
        paths = [source.location for source in self._store.sources_of(image_id)]
        for path in (given, *paths) if given else paths:
            with suppress(BadImage):
                # The file may have changed since it was read.
                if Path(path).is_file() and images.image_id(data := load(path)) == image_id:
                    return data
        return None
