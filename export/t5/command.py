"""`signqa export latr|prestu|sal|blip2|t5`. Torch is imported only once one runs."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from export.options import Output, Source, check_ready
from signqa.errors import BadSetting
from signqa.generating.kinds import VIT5

app = typer.Typer()

_TITLES = {"latr": "LaTr", "prestu": "PreSTU", "sal": "SaL", "blip2": "BLIP-2"}
_PUBLIC = "For a public .pth file"


class Precision(StrEnum):
    fp32 = "fp32"
    int8 = "int8"
    fp16 = "fp16"


Precisions = Annotated[
    list[Precision] | None,
    typer.Option(
        "--precision", help="Repeat it for several. fp32 is always written.", show_default="all"
    ),
]


def _base(flag: str, text: str, **more: Any) -> Any:
    more.setdefault("metavar", "NAME")
    return typer.Option(flag, help=text, rich_help_panel=_PUBLIC, **more)


def _add_command(kind: str, title: str) -> None:
    @app.command(kind, help=f"Export a {title} model, for --answerer.")
    def export(
        checkpoint: Annotated[
            str,
            typer.Argument(
                metavar="CHECKPOINT", help=f"A folder from `signqa train {kind}`, or a .pth file."
            ),
        ],
        output: Output,
        precisions: Precisions = None,
        t5: Annotated[
            str, _base("--t5", "The T5 whose configuration and tokenizer it has.")
        ] = VIT5,
        vit: Annotated[str | None, _base("--vit", "The ViT that it was trained with.")] = None,
        heads: Annotated[
            int | None,
            _base("--qformer-heads", "The Q-Former's.", metavar="N", min=1, hidden=kind != "blip2"),
        ] = None,
    ) -> None:
        check_ready(output)
        from export.t5.checkpoint import Bases, load_checkpoint

        _save(load_checkpoint(checkpoint, kind, Bases(t5, vit, heads)), output, precisions)


for _kind, _title in _TITLES.items():
    _add_command(_kind, _title)


@app.command()
def t5(
    source: Source,
    output: Output,
    precisions: Precisions = None,
    prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEMPLATE",
            help="The model's input, with {question} and {text} for the photo's lines.",
            show_default="question: {question} context: {text}",
        ),
    ] = None,
) -> None:
    """Export a T5 that answers from text alone, such as google/flan-t5-base, for --answerer."""
    check_ready(output)
    if prompt is not None and "{question}" not in prompt:
        raise BadSetting("the prompt must have {question} in it")
    from export.t5.checkpoint import load_checkpoint
    from signqa.generating.inputs import InputBuilder

    trained = load_checkpoint(source, "text")
    if prompt:
        spec = trained.inputs.spec.model_copy(update={"prompt": prompt})
        trained = replace(trained, inputs=InputBuilder(spec, trained.inputs.tokenizer))
    _save(trained, output, precisions)


def _save(trained: Any, output: Path, precisions: list[Precision] | None) -> None:
    from export.t5.bundle import VISION, save_answerer

    save_answerer(trained, output, precisions or list(Precision))
    if trained.vit:
        print(f"Use it with its own ViT: --vision {output / VISION}", file=sys.stderr)
    print(output)
