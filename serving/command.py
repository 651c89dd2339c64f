"""`signqa serve`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from serving.config import ASK_KEY_VARIABLE, DEFAULT_MODEL, KEY_VARIABLE, Keys, ServerConfig
from signqa.cli import options
from signqa.errors import BadSetting
from signqa.settings import Settings

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _option(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    more.setdefault("envvar", "SIGNQA_" + name.upper().replace("-", "_"))
    return typer.Option(f"--{name}", metavar=metavar, help=help, **more)


Host = Annotated[str, _option("host", "ADDRESS", "The address to listen on.")]
Port = Annotated[int, _option("port", "PORT", "The port to listen on.", min=1, max=65535)]
Models = Annotated[
    list[str] | None, _option("model", "NAME=BUNDLE", "Another answerer, which `model` chooses.")
]
ApiKeys = Annotated[
    list[str] | None, _option("api-key", "KEY", "A key that may do all.", envvar=KEY_VARIABLE)
]
AskKeys = Annotated[
    list[str] | None,
    _option("ask-key", "KEY", "A key that cannot search or delete.", envvar=ASK_KEY_VARIABLE),
]
NoAuth = Annotated[bool, _option("no-auth", None, "Listen beyond loopback without a key.")]
AllowedHosts = Annotated[
    list[str] | None, _option("allow-host", "NAME", "A name that keyless clients know us by.")
]
Retention = Annotated[
    str | None,
    _option("retention", "TIME", "Delete uploads this old, such as 30d.", show_default="never"),
]
StoreLimit = Annotated[str, _option("store-limit", "SIZE", "The room that uploads may take.")]
MaxWait = Annotated[
    str, _option("max-wait", "TIME", "Refuse questions that would queue for longer than this.")
]
Timeout = Annotated[str, _option("timeout", "TIME", "Every request's deadline.")]
Replicas = Annotated[int, _option("replicas", "N", "Processes that share the port.", min=1)]
RayAddress = Annotated[
    str | None,
    _option(
        "ray-address",
        "HOST:PORT|auto",
        "Join the Ray cluster that this machine is a node of.",
        show_default="start a private Ray",
    ),
]


@options.with_settings(*options.ANSWERING, "captioner")
def serve(
    settings: Settings,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    model: Models = None,
    api_key: ApiKeys = None,
    ask_key: AskKeys = None,
    no_auth: NoAuth = False,
    allow_host: AllowedHosts = None,
    retention: Retention = None,
    store_limit: StoreLimit = "10GB",
    max_wait: MaxWait = "200ms",
    timeout: Timeout = "120s",
    replicas: Replicas = 1,
    ray_address: RayAddress = None,
) -> None:
    """Answer questions over HTTP until Ctrl-C or SIGTERM."""
    from serving.launcher import launch

    config = ServerConfig(
        host=host,
        port=port,
        settings=settings,
        models=_models(model or []),
        keys=Keys.of(api_key or [], ask_key or []),
        no_auth=no_auth,
        allowed_hosts=tuple(allow_host or ()),
        retention=None if retention is None else _seconds("--retention", retention, bare=False),
        store_limit=_size(store_limit),
        max_wait=_seconds("--max-wait", max_wait),
        timeout=_seconds("--timeout", timeout),
        replicas=replicas,
        ray_address=ray_address,
    )
    raise typer.Exit(launch(config))


def _models(pairs: list[str]) -> dict[str, Path]:
    models: dict[str, Path] = {}
    for pair in pairs:
        if not (match := re.fullmatch(r"([\w.-]{1,64})=(.+)", pair, re.ASCII)):
            raise BadSetting(f"--model takes NAME=BUNDLE, not {pair!r}")
        if match[1] in (DEFAULT_MODEL, *models):
            raise BadSetting(f"--model {pair}: there is a model of that name already")
        models[match[1]] = Path(match[2]).expanduser().absolute()
    return models


def _seconds(option: str, text: str, bare: bool = True) -> float:
    """`bare` allows a number alone. A retention of 30, meant as days, must not delete at once."""
    match = re.fullmatch(r"(\d{0,9}\.?\d{1,9}) ?(ms|[smhdw]?)", text, re.ASCII)
    if not match or not float(match[1]) or not (bare or match[2]):
        raise BadSetting(f"{option} takes a time such as 90s, 15m, 12h or 30d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    try:
        if not re.fullmatch(r"\d*\.?\d+ ?([kmgt]i?)?b?", text, re.ASCII | re.IGNORECASE):
            raise ValueError(text)
        return int(TypeAdapter(ByteSize).validate_python(text.lower().removesuffix("b") + "b"))
    except ValueError as error:
        raise BadSetting(f"--store-limit takes a size such as 10GB, not {text!r}") from error
