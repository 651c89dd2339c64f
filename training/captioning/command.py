"""`signqa train hstfg|phonostfg|captioned-signs`. Torch is imported only once one runs."""

from pathlib import Path
from typing import Annotated

import typer

from export.options import check_ready
from featurestore.records import REGIONS, WORDS
from signqa.captioning import published
from signqa.cli import options
from signqa.errors import BadSetting
from signqa.extras import require_extra
from signqa.settings import Settings
from training.options import (
    Batch,
    Epochs,
    Images,
    MicroBatch,
    Minutes,
    Mixed,
    ModelFolder,
    Rate,
    Seed,
    Validation,
    check_folder,
    need_extra,
    report,
)

app = typer.Typer()


@app.command("phonostfg", help="Train PhonoSTFG: HSTFG with PhoBERT and the sounds of syllables.")
@app.command("hstfg", help="Train HSTFG: a captioner that copies from a graph of a photo's words.")
@options.with_settings(*options.READING, "regions")
def train(
    settings: Settings,
    context: typer.Context,
    captions: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="In ViTextCaps' layout.")
    ],
    output: ModelFolder,
    images: Images = None,
    validation: Validation = None,
    vectors: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="fastText's .bin, .vec or .vec.gz."),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FOLDER", help="PhonoSTFG's.", show_default="phobert-base"),
    ] = None,
    stored_regions: Annotated[
        bool, typer.Option("--stored-regions", help="Take the store's regions, with no --regions.")
    ] = False,
    edges: Annotated[
        str | None,
        typer.Option(
            metavar="vt,tv,tt|none",
            help="Regions to text, text to regions, and text to text.",
            show_default="all for HSTFG with regions, else tt",
        ),
    ] = None,
    spatial_bias: Annotated[bool, typer.Option(help="Bias attention by position.")] = True,
    confidence_gate: Annotated[bool, typer.Option(help="Damp doubtfully read words.")] = True,
    phonology: Annotated[
        bool | None, typer.Option(help="Bias attention by sounds.", show_default="for PhonoSTFG")
    ] = None,
    width: Annotated[int, typer.Option(min=1, max=2048)] = published.WIDTH,
    heads: Annotated[int, typer.Option(min=1)] = published.HEADS,
    graph_layers: Annotated[int, typer.Option(min=0, max=12)] = published.GRAPH_LAYERS,
    decoder_layers: Annotated[int, typer.Option(min=1, max=12)] = published.DECODER_LAYERS,
    dropout: Annotated[float, typer.Option(min=0, max=0.9)] = published.DROPOUT,
    longest: Annotated[
        int, typer.Option(min=2, max=512, help="The most words and marks in a caption.")
    ] = published.LONGEST,
    epochs: Epochs = 20,
    batch: Batch = 64,
    rate: Rate = 1e-4,
    micro_batch: MicroBatch = 32,
    mixed: Mixed = "auto",
    seed: Seed = 0,
    minutes: Minutes = None,
) -> None:
    from pydantic import ValidationError

    from signqa.captioning.spec import Design
    from signqa.validation import first_fault

    phono = context.command.name == "phonostfg"
    with_regions = bool(settings.regions or stored_regions)
    if encoder and not phono:
        raise BadSetting("--encoder is for `signqa train phonostfg`")
    edges = edges or ("vt,tv,tt" if with_regions and not phono else "tt")
    chosen = {
        "kind": context.command.name,
        "width": width,
        "heads": heads,
        "graph_layers": graph_layers,
        "decoder_layers": decoder_layers,
        "edges": sorted({*edges.replace(",", " ").split()} - {"none"}),
        "spatial_bias": spatial_bias,
        "confidence_gate": confidence_gate,
        "phonology": phono if phonology is None else phonology,
        "dropout": dropout,
        "longest": longest,
    }
    try:
        design = Design.model_validate(chosen)
    except ValidationError as error:
        raise BadSetting(first_fault(error)) from error
    if {*design.edges} - {"tt"} and not with_regions:
        raise BadSetting("the edges vt and tv need --regions or --stored-regions")
    check_folder(output)
    require_extra("train", "training", "pycocoevalcap")
    from signqa.captioning.files import read_references
    from signqa.pipeline import Pipeline
    from training.stored import find_photos, with_features

    known, held = read_references(captions), read_references(validation) if validation else {}
    with Pipeline.of(settings) as pipeline:
        own = find_photos(known, images, captions.parent, pipeline.store)
        others = find_photos(held, images, (validation or captions).parent, pipeline.store)
        from export.captioning.checkpoint import Language
        from training.captioning.fasttext_file import read_vectors
        from training.captioning.train import Plan, train_captioner
        from training.loop import Hardware, Run

        run, language = Run(output, seed, epochs, 0, minutes), None
        if phono:
            from export.phobert import PHOBERT, load_encoder

            language = Language(*load_encoder(encoder or PHOBERT))
            run.about["encoder"] = Path(encoder or PHOBERT).name
        if vectors:
            run.about["vectors"] = vectors.name
        plan = Plan(design, batch, rate, read_vectors(vectors) if vectors else None, language)
        found = with_features(own, pipeline, [WORDS, REGIONS] if with_regions else [WORDS])
        trials = with_features(others, pipeline, found.needs)
        data = [*zip(found.photos, known.values(), strict=True)]
        unseen = [*zip(trials.photos, held.values(), strict=True)]
        hardware = Hardware(settings.device, mixed, micro_batch)
        report(train_captioner(plan, run, hardware, data, unseen), output)


@app.command("captioned-signs")
def captioned_signs(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="New, or empty.")],
    count: Annotated[int, typer.Option(min=1, help="Photos.")] = 1400,
    seed: Annotated[int, typer.Option(min=0, help="Decides the signs.")] = 0,
) -> None:
    """Draw shop signs and write captions for them, to try a captioner on."""
    need_extra()
    check_ready(output)
    from training.captioning.signs import CAPTIONS, write_signs

    write_signs(output, count, seed)
    print(output / CAPTIONS)
