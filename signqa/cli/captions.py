"""`signqa caption`."""

from itertools import tee

import typer

import signqa
from signqa.cli import options
from signqa.cli.output import print_error, print_json
from signqa.cli.photos import Sources, find_photos
from signqa.errors import SignqaError
from signqa.settings import Settings


@options.with_settings(*options.FEATURES, "captioner")
def caption(settings: Settings, sources: Sources, as_json: options.Json = False) -> None:
    """Describe photos, with a captioner that you have trained."""
    failed = False
    with signqa.Pipeline.of(settings) as pipeline:
        names, inputs = tee(find_photos(sources))
        for name, outcome in zip(names, pipeline.caption_stream(inputs), strict=True):
            if isinstance(outcome, SignqaError):
                print_error(name, outcome)
                failed = True
            elif as_json:
                print_json({"image": name, **outcome.to_json()})
            else:
                print(("" if sources == [name] else f"{name}: ") + outcome.caption, flush=True)
    raise typer.Exit(int(failed))
