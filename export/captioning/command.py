"""`signqa export hstfg|phonostfg`. Torch is imported only once one runs."""

from pathlib import Path
from typing import Annotated

import typer

from export.options import Output, check_ready
from signqa.errors import SignqaError

app = typer.Typer()


@app.command("phonostfg", help="Export a trained PhonoSTFG, for --captioner.")
@app.command("hstfg", help="Export a trained HSTFG, for --captioner.")
def export(
    context: typer.Context,
    checkpoint: Annotated[Path, typer.Argument(help="The folder that `signqa train` wrote.")],
    output: Output,
) -> None:
    check_ready(output)
    from export.captioning.bundle import save_captioner
    from export.captioning.checkpoint import Trained

    trained = Trained.load(checkpoint)
    if (kind := trained.model.spec.kind) != context.command.name:
        raise SignqaError(f"{checkpoint} is of another kind: run `signqa export {kind}`")
    save_captioner(trained, output)
    print(output)
