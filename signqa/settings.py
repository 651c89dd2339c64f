"""Which store, models and device to use, and how to run them."""

import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, get_args

from platformdirs import user_data_path

from signqa.bundle_cache import remote
from signqa.errors import BadSetting
from signqa.runtime import Runtime, check_choice

StrPath = str | os.PathLike[str]
Quality = Literal["fast", "balanced", "best"]
QUALITIES: tuple[Quality, ...] = get_args(Quality)

MAX_BEAMS = 16


def variable(setting: str) -> str:
    return f"SIGNQA_{setting.upper()}"


STORE_VARIABLE = variable("store")
CATALOG_VARIABLE = variable("catalog")  # never an option, as it holds a password


@dataclass(frozen=True)
class Settings:
    """Paths are absolute or URLs, so they hold in other processes. No bundle means the built-in."""

    store: Path
    reader: Path | None
    answerer: Path | None
    device: str
    quality: Quality
    min_confidence: float
    vision: Path | None = None
    regions: Path | None = None
    captioner: Path | None = None
    beams: int = 1
    precision: str = "auto"
    backend: str = "onnx"
    gpu_memory: float | None = None

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.device, self.precision, self.backend, self.gpu_memory)

    @classmethod
    def resolve(cls, store: StrPath | None = None, **given: Any) -> Self:
        """Each setting from its argument, else its `SIGNQA_*` variable, else its default."""
        if unknown := given.keys() - {field.name for field in fields(cls)}:
            raise TypeError(f"there is no setting named {min(unknown)!r}")

        def value(name: str, default: object = None) -> Any:
            if (own := given.get(name)) not in (None, ""):  # a given 0 overrides the variable
                return own
            return os.environ.get(variable(name)) or default

        default_store = user_data_path("signqa", appauthor=False) / "store"
        chosen = {x.name: value(x.name, x.default) for x in fields(Runtime)}
        chosen["gpu_memory"] = parse_gpu_memory(chosen["gpu_memory"])
        runtime = Runtime(**chosen)
        check_choice("quality", quality := value("quality", "balanced"), QUALITIES)
        return cls(
            store=local_store(store or value("store", default_store)),
            reader=bundle_path(value("reader")),
            answerer=bundle_path(value("answerer")),
            vision=bundle_path(value("vision")),
            regions=bundle_path(value("regions")),
            captioner=bundle_path(value("captioner")),
            quality=quality,
            min_confidence=parse_min_confidence(value("min_confidence", 0)),
            beams=parse_beams(value("beams", 1)),
            **asdict(runtime),
        )


def parse_beams(value: int | str) -> int:
    if str(value) not in map(str, range(1, MAX_BEAMS + 1)):
        raise BadSetting(f"the beams must be a whole number from 1 to {MAX_BEAMS}, not {value!r}")
    return int(value)


def parse_gpu_memory(value: float | str | None) -> float | None:
    if value is None:
        return None
    match = re.fullmatch(r"(\d{0,4}\.?\d{1,9}) ?(gi?b?)?", str(value), re.ASCII | re.IGNORECASE)
    if not match or not 0.1 <= float(match[1]) <= 1024:
        raise BadSetting(f"the GPU memory must be from 0.1 to 1024 GiB, not {value!r}")
    return float(match[1])


def parse_min_confidence(value: float | str) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise BadSetting(f"the minimum confidence must be a number from 0 to 1, not {value!r}")


def local_store(folder: StrPath) -> Path:
    """The absolute path of a store's folder. A URL is refused."""
    # `Path` may have left one slash of a URL's two.
    if re.match(r"[a-z][a-z0-9+]+:/", os.fspath(folder)):
        raise BadSetting(
            "the store must be a local folder: run `signqa store merge URL --store DIR` to fill one"
        )
    return Path(folder).expanduser().absolute()


def bundle_path(reference: StrPath | None) -> Path | None:
    """A URL stays one, as a relative path. `Bundle` fetches it on the machine that opens it."""
    if not reference:
        return None
    return Path(reference) if remote(reference) else Path(reference).expanduser().absolute()
