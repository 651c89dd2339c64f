"""Which store, models and device to use."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from platformdirs import user_data_path

StrPath = str | os.PathLike[str]
Quality = Literal["fast", "balanced", "best"]

STORE_VARIABLE = "SIGNQA_STORE"
READER_VARIABLE = "SIGNQA_READER"
ANSWERER_VARIABLE = "SIGNQA_ANSWERER"
DEVICE_VARIABLE = "SIGNQA_DEVICE"


@dataclass(frozen=True)
class Settings:
    """Paths are absolute, so they hold in other processes. No bundle means the built-in one."""

    store: Path
    reader: Path | None
    answerer: Path | None
    device: str

    @classmethod
    def resolve(
        cls,
        store: StrPath | None = None,
        reader: StrPath | None = None,
        answerer: StrPath | None = None,
        device: str | None = None,
    ) -> Self:
        """Each setting from its argument, else its `SIGNQA_*` variable, else its default."""
        return cls(
            _path(store, STORE_VARIABLE) or user_data_path("signqa", appauthor=False) / "store",
            _path(reader, READER_VARIABLE),
            _path(answerer, ANSWERER_VARIABLE),
            device or os.environ.get(DEVICE_VARIABLE) or "auto",
        )


def _path(given: StrPath | None, variable: str) -> Path | None:
    value = given or os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
