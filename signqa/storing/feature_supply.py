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
from featurestore.interface import PhotoStore, side_by_side
from featurestore.records import REGIONS, VIT, WORDS
from signqa import images
from signqa.backends.graph import Array, parallel_map
from signqa.batching import attempt, map_valid, run_isolated
from signqa.errors import BadImage, MissingFeatures, SignqaError
from signqa.features import FILE, Need, Needs, by_role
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


def lacking(photo: ReadResult, needs: Needs) -> dict[str, Need]:
    """By role, the arrays that the model cannot do without."""
    return {x: own for x, own in by_role(needs).items() if not (own.optional or x in photo.arrays)}


class StoredFeatures:
    """What can be had without a model. `makers` has the fingerprint of each role's model."""

    def __init__(self, store: PhotoStore, makers: Mapping[str, str]) -> None:
        self._store, self._makers = store, makers

    def recall(self, photo: ReadResult, needs: Needs) -> ReadResult:
        """With whichever of the arrays it has already, or the store has."""
        arrays, origins = {}, {}
        for role, need in by_role(needs).items():
            own = need.fingerprint or self._choose(photo.image_id, role, need.stored_first)
            at_hand = photo.arrays.get(role) if photo.origins.get(role) == own else None
            if own and (found := at_hand or self._stored(photo.image_id, own)) is not None:
                arrays[role], origins[role] = found, own
        return replace(photo, arrays=arrays, origins=origins)

    def file(self, image_id: str, given: Photo | None) -> bytes | None:
        if isinstance(given, bytes):
            return given
        with suppress(DamagedRecord):
            if kept := self._store.kept_photo(image_id):
                return kept
        paths = [source.location for source in self._store.sources_of(image_id)]
        for path in (given, *paths) if given else paths:
            with suppress(BadImage, OSError):
                # The file may have changed since it was read.
                if Path(path).is_file() and images.image_id(data := load(path)) == image_id:
                    return data
        return None

    def _choose(self, image_id: str, role: str, stored_first: bool) -> str | None:
        maker = self._makers.get(role)
        return maker if maker and not stored_first else self._store.newest(image_id, role) or maker

    def _stored(self, image_id: str, fingerprint: str | None) -> Arrays | None:
        with suppress(DamagedRecord):
            return self._store.get_arrays(image_id, fingerprint) if fingerprint else None
        return None


class FeatureSupply(StoredFeatures):
    """Thread-safe. A model never gets features other than those that it was trained on."""

    def __init__(self, store: PhotoStore, models: Mapping[str, ArrayModel]) -> None:
        super().__init__(store, {role: model.fingerprint for role, model in models.items()})
        self.models = models

    def complete(self, items: Sequence[Wanted]) -> list[ReadResult | SignqaError]:
        """Each photo with all that its model needs."""
        photos = side_by_side(self._store, lambda item: self.recall(item.photo, item.needs), items)
        files: dict[str, bytes | None] = {}
        due: dict[str, dict[str, None]] = {}  # by role, the ids in order
        for photo, (_, needs, given) in zip(photos, items, strict=True):
            roles = [
                role for role, need in lacking(photo, needs).items() if self._makes(role, need)
            ]
            if (roles or FILE in needs) and files.get(photo.image_id) is None:
                files[photo.image_id] = self.file(photo.image_id, given)
            for role in roles if files.get(photo.image_id) else ():
                due.setdefault(role, {})[photo.image_id] = None
        made = self._make(due, files)

        def finish(pair: tuple[ReadResult, Wanted]) -> ReadResult:
            photo, needs = pair[0], pair[1].needs
            arrays = dict(photo.arrays)
            for role, need in lacking(photo, needs).items():
                own = made.get((photo.image_id, role)) if self._makes(role, need) else None
                if isinstance(own, SignqaError):
                    raise own
                arrays[role] = own or self._stand_in(photo.image_id, role, need)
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

    def _makes(self, role: str, need: Need) -> bool:
        return role in self._makers and need.fingerprint in (None, self._makers[role])

    def _stand_in(self, image_id: str, role: str, need: Need) -> Arrays:
        """Without the photo's file, a model that takes any features gets the newest."""
        trained_on = need.fingerprint
        if not trained_on and (found := self._stored(image_id, self._store.newest(image_id, role))):
            return found
        if self._makes(role, need):
            raise MissingFeatures(
                f"the store has neither this photo's {role} features nor its file: "
                "give the photo, or run `signqa precompute --backfill`"
            )
        origin = f"used in training ({trained_on[:12]})" if trained_on else "that makes them"
        raise MissingFeatures(f"{role} features are needed: pass the {_OPTIONS[role]} {origin}")
