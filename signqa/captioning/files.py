"""Files of captions: ViTextCaps' layout, or the same rows as a list or as JSON Lines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from featurestore.importing.names import plain_name
from signqa.errors import BadQuestionFile, SignqaError
from signqa.tables.question_files import json_values

_NUMBER = re.compile(r"0*([0-9]+)\Z")


def read_captions(path: Path) -> dict[str, list[str]]:
    """Each photo's captions, by its `image_id` or `image`, in the file's order."""
    captions = defaultdict(list)
    try:
        for place, row in _rows(path.read_text("utf-8-sig")):
            fields = row if isinstance(row, dict) else {}
            image, caption = fields.get("image", fields.get("image_id")), fields.get("caption")
            if type(image) not in (str, int) or not isinstance(caption, str):
                raise SignqaError(f'{path}: {place} needs an "image_id" and a "caption"')
            captions[str(image).strip()].append(caption.encode(errors="replace").decode())
    except UnicodeDecodeError as error:
        raise SignqaError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except BadQuestionFile as error:
        raise SignqaError(f"{path} is not JSON: {error.__cause__}") from error
    return dict(captions)


def read_references(path: Path) -> dict[str, list[str]]:
    """Without blank captions, or photos that have no others."""
    kept = {name: list(filter(str.strip, own)) for name, own in read_captions(path).items()}
    if not any(kept.values()):
        raise SignqaError(f"{path} holds no captions")
    return {name: own for name, own in kept.items() if own}


def read_predictions(path: Path, names: Sequence[str]) -> list[str | None]:
    """Each photo's one caption. The file may name photos by path, as `signqa caption` does."""
    found = read_captions(path)
    by_ending, by_number = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for image, captions in found.items():
        parts = plain_name(image).split("/")
        for start in range(len(parts)):
            by_ending["/".join(parts[start:])] += captions
        if number := _NUMBER.search(parts[-1]):
            by_number[number[1]] += captions
    plain = {name: plain_name(name) for name in names}
    chosen = [found.get(x) or by_ending[plain[x]] or by_number[plain[x]] for x in names]
    for name, captions in zip(names, chosen, strict=True):
        if len(captions) > 1:
            raise SignqaError(f"{path} has {len(captions)} captions for {name}: give one a photo")
    if not any(chosen):
        raise SignqaError(f"{path} has no caption for any of the photos, such as {names[0]}")
    return [captions[0] if captions else None for captions in chosen]


def _rows(text: str) -> Iterator[tuple[str, Any]]:
    for line, value in json_values(text):
        if isinstance(value, list):
            yield from ((f"item {number}", row) for number, row in enumerate(value, 1))
        elif isinstance(value, dict) and "caption" not in value:
            yield from ((f"entry {key!r}", row) for key, row in value.items())
        else:
            yield f"line {line}", value
