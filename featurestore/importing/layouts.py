"""The dictionaries that projects save for SwinTextSpotter's words and VinVL's regions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurestore.importing.found import BadFeatureFile, Found, Size, in_pixels
from featurestore.regions import Regions
from featurestore.words import Words

MAX_ROWS = 2000
_MAX_PIXEL = 100_000
_MAX_FEATURE = float(np.finfo(np.float16).max)
_WORD_WIDTH, _REGION_WIDTH = 256, 2048  # for a photo without any, whose arrays may have no shape
_NO_ATTRIBUTE = "__no_attribute__"


def read_dictionary(content: Any) -> list[Found]:
    """Its words, its regions or both."""
    if not isinstance(content, dict):
        raise BadFeatureFile(f"it holds a {type(content).__name__}, not a dictionary of features")
    found = [read(content) for key, read in _READERS.items() if key in content]
    if not found:
        keys = ", ".join(map(repr, list(content)[:5]))[:200] or "no keys"
        raise BadFeatureFile(f"it has neither {' nor '.join(_READERS)}, but {keys}")
    return found


def _words(content: Mapping[str, Any]) -> Found:
    texts = _texts(content, _key(content, "texts", "rec"))
    count = len(texts)
    boxes, size, guess = in_pixels(_boxes(content, count, "boxes", "bboxes"), _size(content))
    det, rec = (_table(content, x, count, _WORD_WIDTH) for x in ("det_features", "rec_features"))
    words = Words(*size, texts, boxes, _scores(content, count, "scores", "score"), det, rec)
    # A space stands for a word that was found but not read.
    return Found(words.take([row for row, text in enumerate(texts) if text]), guess)


def _regions(content: Mapping[str, Any]) -> Found:
    count = len(_listed(content, "region_features"))
    features = _table(content, "region_features", count, _REGION_WIDTH)
    boxes, size, guess = in_pixels(_boxes(content, count, "region_boxes"), _size(content))
    names = _texts(content, "object_list", count) if "object_list" in content else [""] * count
    listed = _listed(content, "attr_list", count) if "attr_list" in content else []
    scores = _scores(content, count, "region_scores")
    regions = Regions(*size, names, boxes, scores, features, list(map(_attributes, listed)))
    return Found(regions, guess)


_READERS = {"det_features": _words, "region_features": _regions}


def _attributes(listed: Any) -> dict[str, float]:
    """Names come with their scores only from a TSV."""
    listed = [listed] if isinstance(listed, str) else listed
    if not isinstance(listed, list | dict) or not all(isinstance(name, str) for name in listed):
        raise BadFeatureFile("attr_list must hold a list of names for each region")
    scores = listed if isinstance(listed, dict) else dict.fromkeys(listed, 1.0)
    return {
        name: score
        for name, score in scores.items()
        if isinstance(score, float) and score > 0 and name not in ("", _NO_ATTRIBUTE)
    }


def _size(content: Mapping[str, Any]) -> Size | None:
    # One script misspells the width, and its files are widespread.
    keys = [key for key in ("width", "weight") if key in content][:1]
    if not keys or "height" not in content:
        return None
    sides = [_numbers(content[key], key, _MAX_PIXEL) for key in (*keys, "height")]
    if any(side.size != 1 or side.min() < 1 for side in sides):
        raise BadFeatureFile(f"{keys[0]} and height must each be a number of pixels")
    return round(sides[0].item()), round(sides[1].item())


def _boxes(content: Mapping[str, Any], count: int, *keys: str) -> NDArray[Any]:
    key = _key(content, *keys)
    boxes = _table(content, key, count, 4, _MAX_PIXEL)
    if boxes.shape[1] != 4:
        raise BadFeatureFile(f"{key} must have 4 numbers a box, not {boxes.shape[1]}")
    return np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)


def _scores(content: Mapping[str, Any], count: int, *spellings: str) -> NDArray[Any]:
    if not (keys := [key for key in spellings if key in content]):
        return np.ones(count)
    scores = _numbers(_listed(content, keys[0], count), keys[0], 1.001)
    if scores.size != count:
        raise BadFeatureFile(f"{keys[0]} must have one number a row")
    return scores.ravel().clip(0, 1)


def _table(
    content: Mapping[str, Any], key: str, count: int, usual: int, limit: float = _MAX_FEATURE
) -> NDArray[Any]:
    rows = _listed(content, key, count)
    table = _numbers(list(map(_unkeyed, rows)) if isinstance(rows, list) else rows, key, limit)
    if not count:
        return np.empty((0, table.shape[1] if table.ndim == 2 and table.shape[1] else usual))
    if table.ndim != 2 or not table.size:
        raise BadFeatureFile(f"{key} must be a table with {count} rows, not of shape {table.shape}")
    return table


def _numbers(value: Any, key: str, limit: float) -> NDArray[Any]:
    try:
        numbers = np.asarray(value, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise BadFeatureFile(f"{key} must hold numbers, in rows of one length") from error
    if not (np.abs(numbers) <= limit).all():
        raise BadFeatureFile(f"{key} holds NaN or a number beyond {limit:.0f}")
    return numbers


def _texts(content: Mapping[str, Any], key: str, count: int | None = None) -> list[str]:
    texts = _listed(content, key, count)
    if not all(isinstance(text, str) for text in texts):
        raise BadFeatureFile(f"{key} must hold text")
    return [" ".join(text.encode(errors="replace").decode().split()) for text in texts]


def _listed(content: Mapping[str, Any], key: str, count: int | None = None) -> Any:
    """A list or an array, with a row for each word or region."""
    rows = _unkeyed(content[_key(content, key)])
    if not (isinstance(rows, list) or (isinstance(rows, np.ndarray) and rows.ndim)):
        raise BadFeatureFile(f"{key} must be a list, not a {type(rows).__name__}")
    if len(rows) > MAX_ROWS:
        raise BadFeatureFile(f"{key} has {len(rows)} rows, and the limit is {MAX_ROWS}")
    if count is not None and len(rows) != count:
        raise BadFeatureFile(f"{key} has {len(rows)} rows, not {count} like the rest")
    return rows


def _unkeyed(value: Any) -> Any:
    """One script saves each list as a dictionary from index to item."""
    if isinstance(value, dict):
        items = {str(key): item for key, item in value.items()}
        if all(str(index) in items for index in range(len(items))):
            return [items[str(index)] for index in range(len(items))]
    return value


def _key(content: Mapping[str, Any], *keys: str) -> str:
    for key in keys:
        if key in content:
            return key
    raise BadFeatureFile(f"it has no {' or '.join(keys)}")
