"""`signqa train mft`. Torch is imported only once it runs."""

from typing import Annotated

import typer

from featurestore.records import VIT
from signqa.cli import options
from signqa.errors import BadSetting
from signqa.settings import Settings
from training.options import (
    Batch,
    Epochs,
    Gold,
    Images,
    MicroBatch,
    Minutes,
    Mixed,
    ModelFolder,
    Rate,
    Seed,
    Validation,
    check_folder,
    report,
)

app = typer.Typer()


@app.command()
@options.with_settings(*options.READING, "vision")
def mft(
    settings: Settings,
    gold: Gold,
    output: ModelFolder,
    images: Images = None,
    validation: Validation = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FOLDER", help="The question's encoder.", show_default="PhoBERT"
        ),
    ] = None,
    pairs: Annotated[
        str, typer.Option(metavar="IMAGE:TEXT,...", help="The layers to fuse; 0 is the embeddings.")
    ] = "0:0,6:6,12:12",
    width: Annotated[int, typer.Option(min=2, max=4096, help="Of the fused states.")] = 768,
    heads: Annotated[int, typer.Option(min=1, help="Of each cross-attention.")] = 8,
    epochs: Epochs = 10,
    batch: Batch = 32,
    rate: Rate = 1e-4,
    micro_batch: MicroBatch = 32,
    mixed: Mixed = "auto",
    seed: Seed = 0,
    minutes: Minutes = None,
) -> None:
    """Train a Multi-layer Fusing Transformer, for general questions such as ViVQA's."""
    from signqa.fusing.inputs import check_layers, parse_pairs
    from signqa.pipeline import Pipeline
    from signqa.vision.encoder import VisionEncoder, layer_key
    from training.stored import find_labelled, with_features

    # All that can be wrong is found before any time is spent on features.
    layers = parse_pairs(pairs)
    if width % heads:
        raise BadSetting(f"--width {width} is not a multiple of --heads {heads}")
    if settings.vision:
        check_layers([*map(layer_key, VisionEncoder(settings.vision).spec.layers or ())], layers)
    check_folder(output)
    with Pipeline.of(settings) as pipeline:
        known, held = (find_labelled(path, images, pipeline.store) for path in (gold, validation))
        from export.phobert import PHOBERT, load_encoder
        from training.fusing.train import Plan, train_fusing
        from training.loop import Hardware, Run

        plan = Plan(encoder or PHOBERT, pairs, width, heads, batch, rate)
        text = load_encoder(plan.encoder)
        if max(pair.text for pair in layers) > (depth := text[0].config.num_hidden_layers):
            raise BadSetting(f"--pairs {pairs}: {plan.encoder} has only {depth} layers")
        data = with_features(known, pipeline, [VIT])
        unseen = with_features(held, pipeline, data.needs).photos
        run = Run(output, seed, epochs, 0, minutes)
        hardware = Hardware(settings.device, mixed, micro_batch)
        report(train_fusing(plan, text, run, hardware, data, unseen), output)
