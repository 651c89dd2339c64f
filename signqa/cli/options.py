"""Options that several commands share. Each defaults to None, which `Settings.resolve` fills."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from signqa import settings

Store = Annotated[
    Path | None,
    typer.Option(
        "--store",
        envvar=settings.STORE_VARIABLE,
        metavar="DIR",
        help="The feature store's folder, on a local disk: NFS or SMB can corrupt it.",
        show_default="in your data folder",
    ),
]
Reader = Annotated[
    Path | None,
    typer.Option(
        "--reader",
        envvar=settings.READER_VARIABLE,
        metavar="BUNDLE",
        help="The reader's folder.",
        show_default="built in",
    ),
]
Answerer = Annotated[
    Path | None,
    typer.Option(
        "--answerer",
        envvar=settings.ANSWERER_VARIABLE,
        metavar="BUNDLE",
        help="The answerer's folder.",
        show_default="built in",
    ),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    typer.Option(
        "--device",
        envvar=settings.DEVICE_VARIABLE,
        help="Where the models run.",
        show_default="auto",
    ),
]
# `Settings` checks these two, so that the commands and Python refuse a value in the same words.
Quality = Annotated[
    str | None,
    typer.Option(
        "--quality",
        envvar=settings.QUALITY_VARIABLE,
        metavar="|".join(settings.QUALITIES),
        help="Trades speed for small text.",
        show_default="balanced",
    ),
]
MinConfidence = Annotated[
    float | None,
    typer.Option(
        "--min-confidence",
        envvar=settings.MIN_CONFIDENCE_VARIABLE,
        parser=settings.parse_min_confidence,
        metavar="0..1",
        help="Give null in place of an answer that is less sure than this.",
        show_default="0",
    ),
]
Images = Annotated[
    Path | None,
    typer.Option(
        "--images", metavar="DIR", help="The photos' folder.", show_default="beside the file"
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
