"""What the benchmarks share: their inputs and their report."""

import argparse
import json
import resource
import socket
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from training.labelled import LabelledPhoto, load_labelled

SIGNQA = Path(sys.executable).with_name("signqa")
EXAMPLES = Path(__file__).parents[1] / "examples"


def add_gold_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gold", type=Path, default=EXAMPLES / "gold.jsonl", help="default: the example sign"
    )
    parser.add_argument("--images", type=Path, metavar="DIR", help="default: beside the gold file")


def load_photos(args: argparse.Namespace) -> list[LabelledPhoto]:
    return load_labelled(args.gold, args.images or args.gold.parent)


def as_new(photo: bytes) -> bytes:
    """The same pixels under a new id: decoders ignore what follows a file's end."""
    return photo + uuid.uuid4().bytes


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def megabytes(usage: resource.struct_rusage) -> int:
    """The peak resident memory, which macOS counts in bytes and Linux in KiB."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) // 10**6


def show(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*(name.replace("_", " ") for name in rows[0]))
    for row in rows:
        table.add_row(*map(str, row.values()))
    Console(width=120).print(table)


def report(rows: Sequence[Mapping[str, object]], **summary: object) -> None:
    """A table, and then the same rows and the summary as one line of JSON."""
    show(rows)
    print(json.dumps({"results": rows, **summary}))
