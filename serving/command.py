"""`signqa serve`."""

from typing import Annotated, Any

import typer

from serving.config import ASK_KEY_VARIABLE, DEFAULTS, KEY_VARIABLE, Keys
from signqa.cli import options
from signqa.errors import BadSetting
from signqa.settings import Settings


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
SharedStore = Annotated[
    str | None,
    _option("shared-store", "URL", "Keep photos in object storage, with SIGNQA_CATALOG."),
]
CacheSize = Annotated[str, _option("cache-size", "SIZE", "The room for a shared store's cache.")]
Split = Annotated[
    bool, _option("split", None, "Run detection, encoding and decoding as deployments apart.")
]
MaxReplicas = Annotated[
    int, _option("max-replicas", "N", "With --split, let each of those grow to this.", min=1)
]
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
    store_limit: StoreLimit = DEFAULTS["store_limit"],
    max_wait: MaxWait = DEFAULTS["max_wait"],
    timeout: Timeout = DEFAULTS["timeout"],
    shared_store: SharedStore = None,
    cache_size: CacheSize = DEFAULTS["cache_size"],
    replicas: Replicas = 1,
    split: Split = False,
    max_replicas: MaxReplicas = 1,
    ray_address: RayAddress = None,
) -> None:
    """Answer questions over HTTP until Ctrl-C or SIGTERM."""
    from serving.launcher import launch
    from serving.options import Options

    given = Options(
        model=tuple(model or ()),
        no_auth=no_auth,
        allow_host=tuple(allow_host or ()),
        retention=retention,
        store_limit=store_limit,
        max_wait=max_wait,
        timeout=timeout,
        shared_store=shared_store,
        cache_size=cache_size,
    )
    if max_replicas > 1 and not split:
        raise BadSetting("--max-replicas needs --split")
    config = given.config(
        settings,
        Keys.of(api_key or [], ask_key or []),
        host=host,
        port=port,
        replicas=replicas,
        split=split,
        max_replicas=max_replicas,
        ray_address=ray_address,
    )
    raise typer.Exit(launch(config))
