"""Options that several commands share. A setting's defaults to None, for `Settings.resolve`."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from signqa import runtime, settings

Command = Callable[..., None]


def _setting(name: str, help: str, default: str, **more: Any) -> Any:
    flag, envvar = f"--{name.replace('_', '-')}", settings.variable(name)
    return typer.Option(flag, envvar=envvar, help=help, show_default=default, **more)


def _bundle(name: str, help: str, default: str) -> Any:
    return Annotated[str | None, _setting(name, help, default, metavar="BUNDLE")]


Store = Annotated[
    Path | None,
    _setting(
        "store",
        "The feature store's folder, on a local disk: NFS or SMB can corrupt it.",
        "in your data folder",
        metavar="DIR",
    ),
]
StoreOrUrl = Annotated[
    str | None,
    _setting(
        "store",
        "A folder on a local disk, or the s3:// or file:// URL of shards or of a cluster's store.",
        "in your data folder",
        metavar="DIR|URL",
    ),
]
_SETTINGS = {
    "store": Store,
    "reader": _bundle("reader", "The reader's folder or URL.", "built in"),
    "answerer": _bundle("answerer", "The answerer's folder or URL, or a .toml.", "built in"),
    "vision": _bundle("vision", "The ViT's folder or URL.", "none"),
    "regions": _bundle("regions", "The region detector's folder or URL.", "none"),
    "captioner": _bundle("captioner", "The captioner's folder or URL.", "none"),
    "device": Annotated[
        runtime.DeviceName | None, _setting("device", "Where the models run.", "auto")
    ],
    "precision": Annotated[
        runtime.Precision | None,
        _setting("precision", "Which of a bundle's graphs to run.", "auto"),
    ],
    "backend": Annotated[
        runtime.Backend | None, _setting("backend", "What runs the graphs.", "onnx")
    ],
    # `Settings` checks these, so that the commands and Python refuse a value in the same words.
    "gpu_memory": Annotated[
        str | None,
        _setting("gpu_memory", "What a process may take of its GPU.", "no limit", metavar="GIB"),
    ],
    "quality": Annotated[
        str | None,
        _setting(
            "quality",
            "Trades speed for small text.",
            "balanced",
            metavar="|".join(settings.QUALITIES),
        ),
    ],
    "min_confidence": Annotated[
        str | None,
        _setting(
            "min_confidence",
            "Give null in place of an answer that is less sure than this.",
            "0",
            metavar="0..1",
        ),
    ],
    "beams": Annotated[
        str | None, _setting("beams", "Beam search, for a T5 answerer.", "1", metavar="N")
    ],
}
READING = ("store", "reader", "quality", "device", "precision", "backend", "gpu_memory")
FEATURES = (*READING, "vision", "regions")
ANSWERING = (*FEATURES, "answerer", "min_confidence", "beams")


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Adds these settings' options to a command, whose first parameter gets the `Settings`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            chosen = {name: given.pop(name) for name in names}
            # A command with a `--store` of its own may take a URL, and opens it itself.
            command(settings.Settings.resolve(**{"store": "."} | chosen), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        kind = inspect.Parameter.KEYWORD_ONLY
        own += [inspect.Parameter(x, kind, default=None, annotation=_SETTINGS[x]) for x in names]
        run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return run

    return decorate


Images = Annotated[
    Path | None,
    typer.Option(
        "--images", metavar="DIR", help="The photos' folder.", show_default="beside the file"
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
