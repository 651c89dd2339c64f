"""Files imported features in the store, with all of one name's on one photo."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from featurestore.batch import Batch
from featurestore.codec import is_image_id, text_bytes
from featurestore.errors import DamagedRecord
from featurestore.importing.found import BadFeatureFile, Found, Size
from featurestore.importing.names import import_location, plain_name, spellings
from featurestore.records import OCR, REGIONS, WORDS, Reading, Source
from featurestore.store import FeatureStore
from featurestore.words import Words

_BATCH_BYTES = 32 << 20
# Raise this with any change that alters what is stored for a file.
_REVISION = 1

Held = dict[str, Found]  # by fingerprint


class Original(NamedTuple):
    """The photo itself, where the user has it."""

    image_id: str
    name: str
    size: Size


class Filer:
    """Call `flush` last.

    `fingerprints` has a model's for each role that is to be filed as that model's. The others go
    under a fingerprint of their own, which `label` is part of.
    """

    def __init__(
        self, store: FeatureStore, fingerprints: Mapping[str, str], label: str, overwrite: bool
    ) -> None:
        self._store, self._fingerprints = store, fingerprints
        self._label, self._overwrite = label, overwrite
        self._batch, self._bytes = Batch(), 0
        self._waiting: set[str] = set()  # the batch's locations and ids
        self._superseded: list[str] = []

    def add(
        self,
        name: str,
        found: list[Found],
        in_lines: Callable[[Words], Reading],
        original: Original | None = None,
    ) -> str:
        """Gives the photo's id. Raises `BadFeatureFile`, and then files nothing."""
        location = import_location(name)
        if location in self._waiting or self._bytes > _BATCH_BYTES:
            self.flush()
        # The id of a photo that is known only by its name.
        stand_in = hashlib.sha256(text_bytes(location)).hexdigest()
        image_id = self._identify(name, stand_in, original)
        if image_id in self._waiting:
            self.flush()
        held = self._held(image_id)
        # The photo itself may have come since its name was first imported.
        moved = self._held(stand_in) if image_id != stand_in else {}
        # What was filed without a size is filed again, as it may get one now.
        again = {x: own for x, own in (moved | held).items() if own.guess or x not in held}
        new = {self._fingerprint(own.role, own): self._with_reading(own) for own in found}
        if self._overwrite:
            again = {x: own for x, own in again.items() if x not in new}
        kept = [own for x, own in held.items() if not (self._overwrite and x in new)]
        sized = (own.size for own in (*kept, *again.values(), *new.values()) if not own.guess)
        if size := original.size if original else self._seen(image_id, held) or next(sized, None):
            again, new = ({x: own.at(size) for x, own in part.items()} for part in (again, new))
        for fingerprint, old in (held | again).items():
            if fingerprint in new and not (self._overwrite or new[fingerprint].matches(old)):
                raise BadFeatureFile(
                    f"the store has other {old.role} for {name}: pass --replace, or --prefix if "
                    "this is another photo, or --label if these are another model's"
                )

        part = Batch()
        for fingerprint, own in (again | new).items():
            part.add_arrays(image_id, fingerprint, own.to_arrays(), own.role)
            if isinstance(own.features, Words) and own.reading:
                part.add_reading(image_id, own.reading, in_lines(own.features))
        # A second name would make `signqa answer --question` list the photo twice.
        names = [source.name for source in self._store.sources_of(image_id)]
        shown = [*names, original.name if original else plain_name(name)][0]
        part.add_source(image_id, Source(shown, location, ""))
        self._batch.extend(part)
        self._bytes += part.nbytes
        self._waiting |= {location, image_id}
        self._superseded += [stand_in] if moved else []
        return image_id

    def flush(self) -> None:
        self._store.commit(self._batch)
        if self._superseded:
            self._store.delete(*self._superseded)
        self._batch, self._bytes, self._waiting, self._superseded = Batch(), 0, set(), []

    def _identify(self, name: str, stand_in: str, original: Original | None) -> str:
        if is_image_id(name):
            return name.lower()
        known = set(self._store.named(import_location(name), *spellings(name)))
        known = known - {stand_in} | ({original.image_id} if original else set())
        if len(known) > 1:
            raise BadFeatureFile(f"{len(known)} different photos are named {name}: pass --prefix")
        return known.pop() if known else stand_in

    def _fingerprint(self, role: str, found: Found) -> str:
        described = f"imported {_REVISION} {role} {found.widths} {self._label}"
        return self._fingerprints.get(role) or hashlib.sha256(text_bytes(described)).hexdigest()

    def _with_reading(self, found: Found) -> Found:
        return replace(found, reading=self._fingerprint(OCR, found) if found.role == WORDS else "")

    def _held(self, image_id: str) -> Held:
        held: Held = {}
        for fingerprint, role in self._store.models_of(image_id).items():
            with suppress(DamagedRecord):  # which an import then replaces
                if role in (WORDS, REGIONS) and (
                    own := self._store.get_arrays(image_id, fingerprint)
                ):
                    held[fingerprint] = Found.from_arrays(own, role)
        return held

    def _seen(self, image_id: str, held: Held) -> Size | None:
        """The photo's size, if a reader has read the photo itself."""
        imported = {own.reading for own in held.values()}
        for model, role in self._store.models_of(image_id).items():
            with suppress(DamagedRecord):
                if (
                    role == OCR
                    and model not in imported
                    and (read := self._store.get(image_id, model))
                ):
                    return read.width, read.height
        return None
