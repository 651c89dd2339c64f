"""The entry point."""

import atexit
import gc
import io
import sys
import warnings

import typer

from featurestore.errors import StoreError
from signqa.cli import answer, captions, evaluate, photos, precompute, search, store
from signqa.cli.output import print_error
from signqa.cli.plugins import GroupWithPlugins
from signqa.errors import SignqaError

app = typer.Typer(
    cls=GroupWithPlugins,
    help="Answer questions about photos of Vietnamese signboards.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    photos.ask,
    photos.read,
    answer.answer,
    captions.caption,
    evaluate.evaluate,
    captions.evaluate_captions,
    precompute.precompute,
    search.search,
):
    app.command()(command)
app.add_typer(store.app, name="store")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8 in any locale, and a file name that is not must not stop a job.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Pillow warns of odd metadata, which does not matter, and of sizes that we refuse anyway.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # Python's last search for garbage takes a tenth of a second, and frees nothing that matters.
    atexit.register(gc.freeze)
    try:
        app(prog_name="signqa")
    except (SignqaError, StoreError, OSError) as error:
        print_error(error)
        sys.exit(1)
