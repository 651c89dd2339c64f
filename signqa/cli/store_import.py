"""`signqa store import`."""

from pathlib import Path
from typing import Annotated

import typer

from signqa.cli import options
from signqa.cli.output import print_error, progress_bar
from signqa.settings import Settings


def _as_model(features: str, kind: str) -> typer.models.OptionInfo:
    # These have no variable: features must never pass for a model's unasked.
    help = f"File the {features} as this {kind} export's, if its checkpoint made them."
    option: typer.models.OptionInfo = typer.Option(metavar="BUNDLE", help=help)
    return option


def import_features(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="FILE_OR_DIR...", help=".npy files, TSV files, or folders of them."),
    ],
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The photos, if you have them: for ids, sizes and colours."
        ),
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="TEXT", help="Goes before each name, such as train/.")
    ] = "",
    label: Annotated[
        str, typer.Option(metavar="TEXT", help="Keeps these apart from another model's imports.")
    ] = "",
    as_reader: Annotated[str | None, _as_model("words", "SwinTextSpotter")] = None,
    as_regions: Annotated[str | None, _as_model("regions", "VinVL")] = None,
    overwrite: Annotated[
        bool, typer.Option("--replace", help="Overwrite other features of the same name.")
    ] = False,
    store: options.Store = None,
) -> None:
    """Add SwinTextSpotter's and VinVL's feature files. Their photos then answer by name."""
    from featurestore.importing.filing import Filer
    from featurestore.store import FeatureStore
    from signqa.storing import imports

    # All are found first, so that a slip in any of them changes nothing.
    files, originals = imports.list_files(sources), imports.Originals(images)
    fingerprints = imports.fingerprints_of(as_reader, as_regions)
    photos: dict[str, set[str]] = {}  # by role
    failed = 0
    with (
        FeatureStore(Settings.resolve(store).store) as opened,
        progress_bar("Importing", None) as advance,
    ):
        filer = Filer(opened, fingerprints, label, overwrite)
        for outcome in imports.import_files(files, filer, originals, prefix):
            advance(1)
            if outcome.error:
                print_error(outcome.place, outcome.error)
                failed += 1
            for role in outcome.roles:
                photos.setdefault(role, set()).add(outcome.image_id)
    counts = [f"the {role} of {len(own)} photos" for role, own in photos.items()]
    print(f"imported {' and '.join(counts) or 'nothing'}" + f"; {failed} failed" * bool(failed))
    raise typer.Exit(int(bool(failed)))
