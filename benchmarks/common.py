"""What the benchmarks share: their inputs and their report."""

import argparse
import json
import sys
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


def report(rows: Sequence[Mapping[str, object]]) -> None:
    """A table, and then the same rows as one line of JSON."""
    table = Table(*(name.replace("_", " ") for name in rows[0]))
    for row in rows:
        table.add_row(*map(str, row.values()))
    Console(width=120).print(table)
    print(json.dumps({"results": rows}))
