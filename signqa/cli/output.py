"""Results go to standard output; errors and progress go to standard error."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import TypeVar

Item = TypeVar("Item")


def print_json(row: Mapping[str, object]) -> None:
    print(json.dumps(row, ensure_ascii=False), flush=True)


def print_error(*parts: object) -> None:
    """One line, such as `signqa: photo.jpg: not an image`."""
    print(" ".join(": ".join(map(str, ("signqa", *parts))).splitlines()), file=sys.stderr)


def with_progress(items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    """Shows a bar on a terminal. Call it only while results are not printed to that terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns,
        console=Console(stderr=True),
        redirect_stdout=False,
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as progress:
        yield from progress.track(items, total, description=label)
