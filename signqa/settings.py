"""Which store, models and device to use, and how to run them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from platformdirs import user_data_path

from signqa.errors import BadSetting

StrPath = str | os.PathLike[str]
Quality = Literal["fast", "balanced", "best"]
QUALITIES: tuple[Quality, ...] = get_args(Quality)

STORE_VARIABLE = "SIGNQA_STORE"
READER_VARIABLE = "SIGNQA_READER"
ANSWERER_VARIABLE = "SIGNQA_ANSWERER"
DEVICE_VARIABLE = "SIGNQA_DEVICE"
QUALITY_VARIABLE = "SIGNQA_QUALITY"
MIN_CONFIDENCE_VARIABLE = "SIGNQA_MIN_CONFIDENCE"


@dataclass(frozen=True)
class Settings:
    """Paths are absolute, so they hold in other processes. No bundle means the built-in one."""

    store: Path
    reader: Path | None
    answerer: Path | None
    device: str
    quality: Quality
    min_confidence: float

    @classmethod
    def resolve(
        cls,
        store: StrPath | None = None,
        reader: StrPath | None = None,
        answerer: StrPath | None = None,
        device: str | None = None,
        quality: str | None = None,
        min_confidence: float | None = None,
    ) -> Self:
        """Each setting from its argument, else its `SIGNQA_*` variable, else its default."""
        if min_confidence is None:  # a given 0 overrides the variable
            min_confidence = parse_min_confidence(os.environ.get(MIN_CONFIDENCE_VARIABLE) or 0)
        default_store = user_data_path("signqa", appauthor=False) / "store"
        return cls(
            local_store(store or os.environ.get(STORE_VARIABLE) or default_store),
            _path(reader, READER_VARIABLE),
            _path(answerer, ANSWERER_VARIABLE),
            device or os.environ.get(DEVICE_VARIABLE) or "auto",
            _quality(quality or os.environ.get(QUALITY_VARIABLE) or "balanced"),
            parse_min_confidence(min_confidence),
        )


def parse_min_confidence(value: float | str) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise BadSetting(f"the minimum confidence must be a number from 0 to 1, not {value!r}")


def _quality(value: str) -> Quality:
    if value not in QUALITIES:
        raise BadSetting(f"the quality must be one of {', '.join(QUALITIES)}, not {value!r}")
    return value


def local_store(folder: StrPath) -> Path:
    """The absolute path of a store's folder. A URL is refused."""
    # `Path` may have left one slash of a URL's two.
    if re.match(r"[a-z][a-z0-9+]+:/", os.fspath(folder)):
        raise BadSetting(
            "the store must be a local folder: run `signqa store merge URL --store DIR` to fill one"
        )
    return Path(folder).expanduser().absolute()


def _path(given: StrPath | None, variable: str) -> Path | None:
    value = given or os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
