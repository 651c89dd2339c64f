"""Results go to standard output; errors and progress go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")


def print_json(row: Mapping[str, object]) -> None:
    print(json.dumps(row, ensure_ascii=False), flush=True)


def print_error(*parts: object) -> None:
    """One line, such as `signqa: photo.jpg: not an image`."""
    print(" ".join(": ".join(map(str, ("signqa", *parts))).splitlines()), file=sys.stderr)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Shows a bar on a terminal, and gives what advances it. Print no results there meanwhile."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, redirect_stdout=False, transient=True) as progress:
        yield partial(progress.advance, progress.add_task(label, total=total))


def with_progress(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    with progress_bar(label, total) as advance:
        for item in items:
            yield item
            advance(1)
