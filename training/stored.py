"""Photos to train on, with their features from the store. Missing features are made and stored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from featurestore.records import WORDS, Reading
from featurestore.store import FeatureStore
from signqa.cli.output import with_progress
from signqa.errors import BadQuestion, MissingFeatures, SignqaError, UnknownImage
from signqa.features import Features, Needs
from signqa.pipeline import Pipeline
from signqa.questions import check_question
from signqa.storing.cached_reader import PhotoInput, Stored
from signqa.tables.gold import read_gold
from signqa.tables.named_photos import locate
from signqa.tables.photo_folder import PhotoFolder
from training.labelled import LabelledQuestion, questions_of

# Roles alone take any model's features, as long as all the photos have the same one's.
Roles = Needs | Iterable[str]


@dataclass(frozen=True)
class FoundPhoto:
    """`lines` is its transcript, if it has one."""

    name: str
    source: PhotoInput
    qa: Sequence[LabelledQuestion] = ()
    lines: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class StoredPhoto:
    """A `FoundPhoto` whose features are in the store."""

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


def find_photos(
    names: Iterable[str], images: Path | None, default: Path, store: FeatureStore
) -> list[FoundPhoto]:
    """With `images`, no name is a corpus name: another corpus may well have a `1.jpg` too."""
    folder = images or default
    files, photos = PhotoFolder(folder), []
    for name in names:
        found = locate(name, files, store, not images)
        if isinstance(found, Path) and not os.path.lexists(found):
            raise UnknownImage(f"no such photo, in {folder} or in the store: {name}")
        photos.append(FoundPhoto(name, Stored(found) if isinstance(found, str) else found))
    return photos


def find_labelled(
    gold: Path | None, images: Path | None, store: FeatureStore, answered: bool = True
) -> list[FoundPhoto]:
    """Takes every layout that `signqa evaluate` takes. Photos lie beside the file by default."""
    if gold is None:
        return []
    rows = read_gold(gold)
    # A test set with blanks for its answers would teach, or favour, answering nothing.
    if answered and not any(own.answers for row in rows for own in row.questions):
        raise SignqaError(f"{gold} holds no question with an answer")
    for own in (own for row in rows for own in row.questions if answered):
        try:
            check_question(own.question)
        except BadQuestion as error:
            raise BadQuestion(f"{gold}: {own.place}: {error}") from error
    found = find_photos((row.image for row in rows), images, gold.parent, store)
    return [
        replace(photo, qa=questions_of(row), lines=row.lines)
        for photo, row in zip(found, rows, strict=True)
    ]


def with_features(found: Sequence[FoundPhoto], pipeline: Pipeline, roles: Roles) -> StoredSet:
    """This is the slow step, so find all of a run's photos first."""
    wanted = dict(roles) if isinstance(roles, Mapping) else dict.fromkeys(roles)
    sources, store = [photo.source for photo in found], pipeline.store
    if WORDS in wanted and sources and not wanted[WORDS]:
        wanted[WORDS] = _imported_words(sources[0], pipeline)
    outcomes = with_progress(pipeline.features_stream(sources, wanted), len(found), "Loading")
    photos, needs = [], dict[str, str]()
    for photo, outcome in zip(found, outcomes, strict=True):
        if isinstance(outcome, SignqaError):
            raise SignqaError(f"{photo.name}: {outcome}")
        for role, fingerprint in wanted.items():
            own = fingerprint or _maker(pipeline, outcome.image_id, role)
            if needs.setdefault(role, own) != own:
                raise MissingFeatures(
                    f"{found[0].name} and {photo.name} have {role} features from different models "
                    f"({needs[role][:12]} and {own[:12]}): precompute or import them all with one"
                )
        read = outcome.image_id, outcome.reading
        photos.append(StoredPhoto(photo.name, *read, store, needs, photo.qa, photo.lines))
    return StoredSet(photos, needs)


def labels_of(photos: Iterable[StoredPhoto]) -> object:
    """For `Run.inputs`. It does not change when the files are moved or renamed."""
    return [(x.image_id, [*x.lines], [qa.model_dump() for qa in x.qa]) for x in photos]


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
