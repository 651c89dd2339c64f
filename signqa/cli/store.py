"""`signqa store`."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import signqa
from featurestore.errors import StoreMissing
from featurestore.shards.urls import is_url
from signqa.cli import options, store_import, store_urls
from signqa.cli.output import print_error, print_json, progress_bar, with_progress
from signqa.errors import SignqaError, UnknownImage
from signqa.outputs import check_output, replacing
from signqa.settings import Settings, StrPath, local_store

if TYPE_CHECKING:  # `signqa --help` imports this module, and needs no LMDB
    from featurestore.store import FeatureStore

app = typer.Typer(help="Inspect and maintain the feature store.", no_args_is_help=True)
app.command("import")(store_import.import_features)
app.command()(store_urls.index)


def open_store(path: StrPath | None, scan: bool = False) -> "FeatureStore":
    """One that exists: a mistyped folder must not pass for an empty store."""
    from featurestore.store import FeatureStore

    return FeatureStore(Settings.resolve(path).store, create=False, scan=scan)


@app.command()
def stats(as_json: options.Json = False, store: options.Store = None) -> None:
    """Count the stored photos."""
    from featurestore.store import Stats

    path = Settings.resolve(store).store
    try:
        with open_store(path) as opened:
            found = opened.stats()
    except StoreMissing as error:  # as before the first photo: worth a note, but not a failure
        print_error(error)
        found = Stats()
    if as_json:
        print_json({"path": str(path), **asdict(found)})
        return
    print(f"path: {path}\nformat: {found.format}\nbytes: {found.bytes}\nimages: {found.images}")
    for fingerprint, count in found.models.items():
        print(f"  {found.roles[fingerprint]} by {fingerprint[:12]}: {count}")
    print(f"corpus names: {found.names}\nuploads: {found.uploads} ({found.upload_bytes} bytes)")


@app.command()
def verify(store: options.Store = None) -> None:
    """Check the store's structure, every checksum, and its indexes and totals."""
    with open_store(store, scan=True) as opened:
        _fail_on(opened.verify(), opened.path)
    print(f"{opened.path}: no damage found")


@app.command()
def delete(
    photos: Annotated[list[str], typer.Argument(metavar="ID_OR_NAME...", help="Stored photos.")],
    store: options.StoreOrUrl = None,
) -> None:
    """Remove photos with all their features, names and kept files."""
    from featurestore.store import FeatureStore
    from signqa.search.index import SearchIndex
    from signqa.storing.stored_photos import identify

    with (
        store_urls.open_to_delete(store) if store and is_url(store) else open_store(store) as opened
    ):
        image_ids, unknown = set[str](), []
        for photo in photos:
            try:
                if not opened.holds(image_id := identify(opened.named, photo)):
                    raise UnknownImage("the store has no such photo")
                image_ids.add(image_id)
            except UnknownImage as error:
                unknown.append(f"{photo}: {error}")
        copies = isinstance(opened, FeatureStore) and any(map(opened.sources_of, image_ids))
        opened.delete(*image_ids)
        print(f"{len(image_ids)} deleted; `signqa store compact` on this store erases the bytes")
        if copies:
            print("a later precompute, import or merge adds a photo again if its source has it")
        if isinstance(opened, FeatureStore) and (index := SearchIndex(opened)).file.exists():
            index.update()
    _fail_on(unknown)


@app.command()
def merge(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="DIR_OR_URL...", help="Other stores, or precompute's shards."),
    ],
    store: options.Store = None,
) -> None:
    """Add everything in other stores to this one."""
    from featurestore import maintenance
    from featurestore.shards.folder import ShardFolder
    from featurestore.store import FeatureStore

    path = Settings.resolve(store).store
    with ExitStack() as stack:
        # All are opened first, so that a slip in any of them changes nothing.
        opened = [
            ShardFolder(name, create=False)
            if is_url(name)
            else stack.enter_context(open_store(Path(name), scan=True))
            for name in sources
        ]
        target = stack.enter_context(FeatureStore(path, scan=True))
        merged = maintenance.merge(
            opened, target, stack.enter_context(progress_bar("Merging", None))
        )
        if merged.dropped:
            print(f"{merged.dropped} photos removed, as they were deleted from the shards")
        print(f"{merged.images} photos added; {path} has {target.stats().images}")
    _fail_on(merged.damaged, "left out")


@app.command()
@options.with_settings("reader", "quality")
def compact(
    settings: Settings,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Write a backup there, and leave the store, which may be in use, as it is.",
        ),
    ] = None,
    drop_old: Annotated[
        bool,
        typer.Option(
            "--drop-old",
            help="Keep one model's features per photo and role: this reader's, else the newest.",
        ),
    ] = False,
    store: options.StoreOrUrl = None,
) -> None:
    """Rewrite the store without free space or any trace of deleted photos."""
    from featurestore import maintenance
    from signqa.search.index import SearchIndex

    if store and is_url(store):
        if output or drop_old:
            raise SignqaError("-o and --drop-old need a local store, which `store merge URL` fills")
        store_urls.compact(store)
        return
    with open_store(store) as opened:
        path, before, indexed = opened.path, opened.stats(), SearchIndex(opened).file.exists()
    current = None
    if drop_old:
        reader = signqa.Pipeline.of(settings).reader
        current = [reader.fingerprint, reader.words_fingerprint]
    with progress_bar("Compacting", before.images) as advance:
        if output:
            copied = maintenance.back_up(path, local_store(output), current, advance)
        else:
            copied = maintenance.compact(path, current, advance)
    with open_store(output or path, scan=True) as result:
        dropped = f", {copied.dropped} old records dropped" if drop_old else ""
        sizes = f"{before.bytes} bytes to {result.stats().bytes}"
        print(f"{result.path}: {copied.images} photos, {sizes}{dropped}")
        if indexed and not output:
            with progress_bar("Indexing", copied.images) as advance:
                SearchIndex(result).update(advance)
    _fail_on(copied.damaged, "left out")


@app.command()
def export(
    output: Annotated[Path, typer.Argument(metavar="OUT.parquet|OUT.jsonl")],
    features: Annotated[
        str | None,
        typer.Option(metavar="ROLE,...", help="Such as ocr,regions.", show_default="all"),
    ] = None,
    store: options.Store = None,
) -> None:
    """Write the features to a table, a row per photo and model."""
    from featurestore import export as tables

    check_output(output, (".parquet", ".jsonl"), inputs=())
    write = tables.write_parquet if output.suffix.lower() == ".parquet" else tables.write_jsonl
    roles, damaged = (features or "").replace(",", " ").split(), list[str]()
    with open_store(store, scan=True) as opened:
        found = opened.stats()
        if absent := [role for role in roles if role not in found.roles.values()]:
            held = ", ".join(sorted(set(found.roles.values()))) or "none"
            raise SignqaError(f"the store has no {absent[0]} features; it has {held}")
        image_ids = with_progress(opened.image_ids(), found.images, "Exporting")
        with replacing(output) as draft:
            count = write(tables.rows(opened, image_ids, roles, damaged), draft)
    print(f"{output}: {count} rows")
    _fail_on(damaged, "left out")


def _fail_on(faults: list[str], *context: object) -> None:
    for fault in faults:
        print_error(*context, fault)
    if faults:
        raise typer.Exit(1)
