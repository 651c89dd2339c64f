"""Finds the photo that a row of a file names: in a folder, or else in the store."""

import os
from pathlib import Path

from featurestore.importing.names import import_location
from featurestore.interface import PhotoStore
from signqa.photos import Photo
from signqa.storing.cached_reader import Stored
from signqa.tables.photo_folder import PhotoFolder


def locate(
    name: str, folder: PhotoFolder, store: PhotoStore, corpus_names: bool = True
) -> Photo | Stored:
    """An imported photo is found even without `corpus_names`, as it has no file to find."""
    found = folder.locate(name)
    if not isinstance(found, Path) or os.path.lexists(found):
        return found
    references = [name] * corpus_names + [import_location(name)]
    return next((Stored(own) for own in references if store.named(own)), found)
