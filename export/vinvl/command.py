"""Commands. Torch is imported only once one runs."""

import typer

app = typer.Typer()
