"""`signqa train latr|prestu|sal|blip2|small-t5`. Torch is imported only once one runs."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, cast

import typer

from export.options import check_ready
from featurestore.records import OCR
from signqa.cli import options
from signqa.errors import SignqaError
from signqa.generating.kinds import Kind
from signqa.settings import Settings
from training.options import (
    Batch,
    Epochs,
    Images,
    Labels,
    MicroBatch,
    Minutes,
    Mixed,
    ModelFolder,
    Questions,
    Rate,
    Seed,
    Validation,
    check_folder,
    need_extra,
    report,
)
from training.t5.settings import Plan

app = typer.Typer()

_KINDS = {
    "latr": "Train LaTr: a T5 that takes the text with its layout, and a ViT's features.",
    "prestu": "Train PreSTU: a T5 that takes the text in reading order, and a ViT's features.",
    "sal": "Train SaL: a T5 that takes words and regions with their features and distances.",
    "blip2": "Train BLIP-2: a T5 that takes the text, and a Q-Former's view of a ViT's features.",
}


@options.with_settings(*options.FEATURES)
def train(
    settings: Settings,
    context: typer.Context,
    output: ModelFolder,
    gold: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="Questions and answers, as for `evaluate`. --split-ocr needs none.",
        ),
    ] = None,
    images: Images = None,
    validation: Validation = None,
    t5: Annotated[str, typer.Option(metavar="NAME_OR_FOLDER", help="The T5 to tune.")] = Plan.t5,
    start: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Start from this trained model instead."),
    ] = None,
    epochs: Epochs = 10,
    batch: Batch = Plan.batch,
    rate: Rate = Plan.rate,
    weight_decay: Annotated[float, typer.Option(min=0, max=1)] = Plan.weight_decay,
    dropout: Annotated[float, typer.Option(min=0, max=0.9)] = Plan.dropout,
    from_scratch: Annotated[
        bool,
        typer.Option(
            "--from-scratch", help="Warm up and decay, and scale the rate by each tensor's size."
        ),
    ] = False,
    ocr: Annotated[bool, typer.Option(help="Show the model the photo's text.")] = True,
    use_vision: Annotated[
        bool, typer.Option("--use-vision/--no-vision", help="Show it ViT or region features.")
    ] = True,
    lowercase: Annotated[bool, typer.Option(help="Read and answer in lower case.")] = True,
    ocr_tokens: Annotated[
        int, typer.Option(min=2, max=2048, help="The most tokens of the photo's text.")
    ] = Plan.ocr_tokens,
    grid: Annotated[
        int | None,
        typer.Option(min=0, help="Average the ViT's patches to this many a side."),
    ] = None,
    generated: Annotated[int, typer.Option(min=0, help="Generated examples an epoch.")] = 0,
    questions: Questions = None,
    as_read: Annotated[
        bool, typer.Option("--as-read", help="Learn answers only as the photo's text spells them.")
    ] = False,
    split_ocr: Annotated[
        bool, typer.Option("--split-ocr", help="PreSTU: pre-train to finish the photos' text.")
    ] = False,
    queries: Annotated[int, typer.Option(min=1, max=1024, help="BLIP-2's.")] = Plan.queries,
    qformer_layers: Annotated[
        int, typer.Option(min=1, max=48, help="BLIP-2's.")
    ] = Plan.qformer_layers,
    micro_batch: MicroBatch = 16,
    mixed: Mixed = "auto",
    seed: Seed = 0,
    minutes: Minutes = None,
) -> None:
    plan = Plan(
        kind=cast(Kind, context.command.name),
        t5=t5,
        start=str(start.resolve()) if start else None,
        batch=batch,
        rate=rate,
        weight_decay=weight_decay,
        dropout=dropout,
        from_scratch=from_scratch,
        ocr=ocr,
        vision=use_vision,
        lowercase=lowercase,
        ocr_tokens=ocr_tokens,
        grid=grid,
        generated=generated,
        as_read=as_read,
        split_ocr=split_ocr,
        queries=queries,
        qformer_layers=qformer_layers,
    )
    plan.check()
    if not (gold or split_ocr):
        raise SignqaError("give a file of questions and answers")
    if questions and not generated:
        raise SignqaError("--questions needs --generated, as they are part of those examples")
    check_folder(output)
    from signqa.pipeline import Pipeline
    from training.answerer.text_only import load_text_questions
    from training.stored import find_labelled, find_photos, labels_of, with_features

    text_only = load_text_questions(questions or ())
    with Pipeline.of(settings) as pipeline:
        store = pipeline.store
        known, held = (find_labelled(x, images, store, not split_ocr) for x in (gold, validation))
        known = known or find_photos([*store.image_ids(OCR)], None, Path(), store)
        # PyTorch takes seconds to import, so the files come first.
        from training.loop import Hardware, Run
        from training.t5.start import check_start
        from training.t5.train import train_t5

        check_start(plan)
        data = with_features(known, pipeline, plan.spec.roles)
        unseen = with_features(held, pipeline, data.needs).photos
        if not gold:  # the store has the validation photos too, at the latest when a run resumes
            held_out = {photo.image_id for photo in unseen}
            data = replace(data, photos=[x for x in data.photos if x.image_id not in held_out])
        inputs = {
            "labels": labels_of(data.photos),
            "validation labels": labels_of(unseen),
            "questions without photos": text_only,
            "reader": pipeline.reader.fingerprint,
        }
        run = Run(output, seed, epochs, 0, minutes, inputs=inputs)
        hardware = Hardware(settings.device, mixed, micro_batch)
        report(train_t5(plan, run, hardware, data, unseen, text_only), output)


for _kind, _help in _KINDS.items():
    app.command(_kind, help=_help)(train)


@app.command("small-t5")
def small_t5(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets the T5.")],
    labels: Labels = None,
    questions: Questions = None,
    vocabulary: Annotated[int, typer.Option(min=500, max=64000, help="The most pieces.")] = 5000,
    width: Annotated[int, typer.Option(min=192, max=1024, help="A multiple of 32.")] = 256,
    layers: Annotated[int, typer.Option(min=1, max=24, help="The encoder's.")] = 3,
    decoder_layers: Annotated[int, typer.Option(min=2, max=24)] = 2,
    signs: Annotated[int, typer.Option(min=1, help="Generated signs to learn pieces from.")] = 6000,
    seed: Seed = 0,
) -> None:
    """Make a small untrained T5 with a Vietnamese vocabulary, to pass as --t5."""
    if width % 32:
        raise SignqaError(f"--width must be a multiple of 32, not {width}")
    need_extra()
    check_ready(output)
    from signqa.tables.gold import read_gold
    from training.answerer.text_only import load_text_questions
    from training.t5.small import save_small_t5

    texts = []
    for photo in read_gold(labels) if labels else ():
        texts += [
            *photo.lines,
            *(x for own in photo.questions for x in (own.question, *own.answers)),
        ]
    for own in load_text_questions(questions or ()):
        texts += [text for row in own for text in (row.question, row.answer)]
    save_small_t5(
        output,
        texts,
        vocabulary=vocabulary,
        width=width,
        layers=layers,
        decoder_layers=decoder_layers,
        signs=signs,
        seed=seed,
    )
    print(output)
