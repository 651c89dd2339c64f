"""`signqa search`."""

from typing import TYPE_CHECKING, Annotated

import typer

from signqa.cli import options
from signqa.cli.output import print_error, print_json, progress_bar
from signqa.cli.store import open_store

if TYPE_CHECKING:
    from signqa.search.index import Hit


def search(
    text: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT...", help="Words, with or without diacritics."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most photos to print.")] = 20,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Make the index anew from the store first.")
    ] = False,
    as_json: options.Json = False,
    store: options.Store = None,
) -> None:
    """Find stored photos by what is written in them, best first."""
    from signqa.search.index import SearchIndex
    from signqa.search.terms import parse_query

    if text:
        parse_query(" ".join(text))  # before any indexing
    elif not rebuild:
        raise typer.BadParameter("give the words to find, or --rebuild", param_hint="TEXT")
    with open_store(store, scan=rebuild) as opened:
        index = SearchIndex(opened)
        with progress_bar("Indexing", opened.stats().images if rebuild else None) as advance:
            (index.rebuild if rebuild else index.update)(advance)
        hits = index.search(" ".join(text), limit) if text else []
    for hit in hits:
        if as_json:
            print_json({"image": _label(hit), **hit.to_json()})
        else:
            print(f"{_label(hit)}: {' | '.join(line.text for line in hit.lines)}")
    if text and not hits:
        print_error("no stored photo has all of these words")


def _label(hit: "Hit") -> str:
    return hit.names[0] if hit.names else hit.image_id
