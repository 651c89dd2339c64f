"""Checks every value's checksum, and that the indexes and totals agree with the records."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from featurestore import codec
from featurestore.codec import make_key
from featurestore.errors import DamagedRecord
from featurestore.readings import is_reading, unpack_columns
from featurestore.tables import TIME, View, name_key


@contextmanager
def noting_damage(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except DamagedRecord as error:
        faults.append(str(error))


def find_faults(view: View) -> list[str]:
    faults: list[str] = []
    tables = view.tables
    for key, record in view.txn.cursor(tables.features):
        with noting_damage(faults):
            (unpack_columns if is_reading(record) else codec.unpack_arrays)(key, record)
    for table in (tables.sources, tables.uploads, tables.files, tables.changes):
        for key, value in view.txn.cursor(table):
            with noting_damage(faults):
                codec.unseal(key, value)
    if not faults:  # else these would only repeat them
        with noting_damage(faults):
            faults += _source_faults(view)
            faults += _upload_faults(view)
            faults += _count_faults(view)
    return faults


def _source_faults(view: View) -> Iterator[str]:
    for key in view.keys(view.tables.sources):
        if found := view.source(key):
            by_photo = view.txn.get(make_key(found[0]) + key, db=view.tables.by_photo)
            by_name = view.txn.get(name_key(found[1].name) + key, db=view.tables.by_name)
            if by_photo is None or by_name is None:
                yield f"the source {found[1].location} is missing from an index"


def _upload_faults(view: View) -> Iterator[str]:
    size = 0
    for photo in view.keys(view.tables.uploads):
        if entry := view.upload(photo):
            size += entry.size
            listed = view.txn.get(TIME.pack(entry.time) + photo, db=view.tables.by_time)
            if listed is None or view.txn.get(photo, db=view.tables.files) is None:
                yield f"the upload of photo {photo.hex()} lacks its file or its time"
    if size != view.totals().upload_bytes:
        yield "the total size of uploads is wrong"


def _count_faults(view: View) -> Iterator[str]:
    images, models = 0, Counter[str]()
    for _, fingerprints in view.photos():
        images += 1
        models.update(fingerprints)
    totals = view.totals()
    if images != totals.images or models != Counter(totals.models):
        yield "the totals of photos are wrong"
