"""`signqa store`."""

from dataclasses import asdict

import typer

from featurestore.errors import StoreMissing
from featurestore.store import FeatureStore, Stats
from signqa.cli import options
from signqa.cli.output import print_error, print_json
from signqa.settings import Settings

app = typer.Typer(help="Inspect the feature store.", no_args_is_help=True)


@app.command()
def stats(as_json: options.Json = False, store: options.Store = None) -> None:
    """Count the stored photos."""
    path = Settings.resolve(store).store
    try:
        with FeatureStore(path, create=False) as opened:
            found = opened.stats()
    except StoreMissing as error:  # as before the first photo: worth a note, but not a failure
        print_error(error)
        found = Stats()
    if as_json:
        print_json({"path": str(path), **asdict(found)})
        return
    print(f"path: {path}\nformat: {found.format}\nbytes: {found.bytes}\nimages: {found.images}")
    for fingerprint, count in found.models.items():
        print(f"  read by {fingerprint[:12]}: {count}")


@app.command()
def verify(store: options.Store = None) -> None:
    """Check the store's structure and every record's checksum."""
    damaged = False
    with FeatureStore(Settings.resolve(store).store, create=False) as opened:
        for problem in opened.verify():
            print_error(opened.path, problem)
            damaged = True
    if damaged:
        raise typer.Exit(1)
    print(f"{opened.path}: no damage found")
