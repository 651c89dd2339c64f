"""`signqa store`."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import signqa
from featurestore import export as tables
from featurestore import maintenance
from featurestore.errors import StoreMissing
from featurestore.store import FeatureStore, Stats
from signqa.cli import options, store_import, store_urls
from signqa.cli.output import print_error, print_json, progress_bar, with_progress
from signqa.errors import SignqaError, UnknownImage
from signqa.outputs import check_output, replacing
from signqa.settings import Settings, StrPath, local_store

app = typer.Typer(help="Inspect and maintain the feature store.", no_args_is_help=True)
app.command("import")(store_import.import_features)
app.command()(store_urls.index)


def open_store(path: StrPath | None, scan: bool = False) -> FeatureStore:
    """One that exists: a mistyped folder must not pass for an empty store."""
    return FeatureStore(Settings.resolve(path).store, create=False, scan=scan)


@app.command()
def stats(as_json: options.Json = False, store: options.Store = None) -> None:
    """Count the stored photos."""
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
    from featurestore.shards.urls import is_url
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
        opened.delete(*image_ids)
        if isinstance(opened, FeatureStore):
            print(f"{len(image_ids)} deleted; `signqa store compact` erases the bytes")
            if (index := SearchIndex(opened)).file.exists():
                index.update()
        else:
            print(f"{len(image_ids)} deleted")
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
    from featurestore.shards.folder import ShardFolder
    from featurestore.shards.urls import is_url

    path, damaged = Settings.resolve(store).store, list[str]()
    with ExitStack() as stack:
        # All are opened first, so that a slip in any of them changes nothing.
        opened = [
            ShardFolder(name, create=False)
            if is_url(name)
            else stack.enter_context(open_store(Path(name), scan=True))
            for name in sources
        ]
        target = stack.enter_context(FeatureStore(path, scan=True))
        advance = stack.enter_context(progress_bar("Merging", None))
        before = target.stats().images
        for source in opened:
            if isinstance(source, FeatureStore):
                copied = maintenance.merge(source, target, advance)
                damaged += (f"{source.path}: left out: {fault}" for fault in copied.damaged)
                continue
            for batch in source.batches():
                target.commit(batch)
                advance(len({record.image_id for record in batch.records}))
        added = target.stats().images - before
        # An upload's file shows that this store has the photo for a reason of its own.
        gone = [own for x in opened if isinstance(x, ShardFolder) for own in x.deleted]
        gone = [own for own in gone if target.holds(own) and target.upload_time(own) is None]
        if target.delete(*gone):
            print(f"{len(set(gone))} photos removed, as they were deleted from the shards")
        after = target.stats().images
    print(f"{added} photos added; {path} has {after}")
    _fail_on(damaged)


@app.command()
@options.with_settings("store", "reader", "quality")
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
) -> None:
    """Rewrite the store without free space or any trace of deleted photos."""
    from signqa.search.index import SearchIndex

    with open_store(settings.store) as opened:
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
