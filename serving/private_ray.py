"""The settings of an embedded Ray: on loopback, behind a token, and silent to the outside."""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from signqa import bundle_cache

# A Unix socket's path holds about 104 bytes, and Ray's own part of it takes up to 68.
_LONGEST_PARENT = 20


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """For Ray's sockets and logs. Only its owner can enter it."""
    parent = tempfile.gettempdir()
    if len(parent.encode()) > _LONGEST_PARENT:
        parent = "/tmp"
    with tempfile.TemporaryDirectory(prefix="signqa", dir=parent) as folder:
        yield Path(folder)


def prepare(folder: Path) -> dict[str, str]:
    """Makes `folder` Ray's home, and returns the variables to set before Ray is imported."""
    # Without this file Ray probes cloud metadata addresses, even with usage statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    aws = Path.home() / ".aws"
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return {
        "HOME": str(folder),
        "XDG_CACHE_HOME": str(cache),  # where the hub's files and token are
        bundle_cache.CACHE_VARIABLE: str(bundle_cache.cache_folder()),
        "AWS_CONFIG_FILE": os.environ.get("AWS_CONFIG_FILE") or str(aws / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": (
            os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or str(aws / "credentials")
        ),
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through HOME
        "RAY_USAGE_STATS_ENABLED": "0",
        # On Linux too, this is what keeps Ray from swapping 127.0.0.1 for the LAN address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Loopback is open to this machine's other users.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Ray would run the replica at niceness 15, behind every other program.
        "RAY_worker_niceness": "0",
        # Ten rounds a second, and Ray's own metrics, would take more CPU than a batch's HTTP does.
        "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.4",
        "RAY_enable_metrics_collection": "0",
        "ORT_DISABLE_TELEMETRY": "1",
        # Ray warns of its own old calls, and Pillow of sizes that we refuse anyway.
        "PYTHONWARNINGS": "ignore::DeprecationWarning,ignore:::PIL.Image",
    }


def keep_replica_on_loopback() -> None:
    """Call it in a replica's constructor, after which Serve opens a gRPC port for handle calls.

    Serve binds that on every interface and has no setting for it. Our handles do not use it.
    """
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    def bind(server: object, _: str) -> Any:
        return add_port_to_grpc_server(server, "127.0.0.1:0")  # type: ignore[no-untyped-call]

    vars(replica)["add_port_to_grpc_server"] = bind


def init_options(folder: Path, split: bool) -> dict[str, Any]:
    """For `ray.init`."""
    return {
        "address": "local",  # whatever RAY_ADDRESS says
        "include_dashboard": False,
        # Ray starts a worker for each CPU that it is told of: one for Serve's controller, and one
        # for a replica, which still uses every core.
        "num_cpus": 2,
        # Those two then import it side by side, and not in turn.
        "_system_config": {"preload_python_modules": ["ray.serve"]},
        # Only calls between deployments use the object store. The lesser is near Ray's minimum.
        "object_store_memory": (512 if split else 80) << 20,
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": str(folder),
    }
