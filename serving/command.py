"""`signqa serve`."""

from typing import Annotated

import typer

from signqa.cli import options
from signqa.settings import Settings

Host = Annotated[
    str, typer.Option(envvar="SIGNQA_HOST", metavar="ADDRESS", help="The address to listen on.")
]
Port = Annotated[
    int, typer.Option(envvar="SIGNQA_PORT", min=1, max=65535, help="The port to listen on.")
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        envvar="SIGNQA_RAY_ADDRESS",
        metavar="HOST:PORT|auto",
        help="Join the Ray cluster that this machine is a node of.",
        show_default="start a private Ray",
    ),
]


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: options.Store = None,
    reader: options.Reader = None,
    answerer: options.Answerer = None,
    device: options.Device = None,
    quality: options.Quality = None,
    min_confidence: options.MinConfidence = None,
    ray_address: RayAddress = None,
) -> None:
    """Answer questions over HTTP until Ctrl-C or SIGTERM."""
    from serving.config import ServerConfig
    from serving.launcher import launch

    settings = Settings.resolve(store, reader, answerer, device, quality, min_confidence)
    raise typer.Exit(launch(ServerConfig(host, port, settings, ray_address)))
