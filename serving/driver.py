"""The Ray driver, which `serving.launcher` starts: deploys the app and keeps it until told."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import ray
from ray import serve
from ray.serve._private import client

from serving import private_ray
from serving.config import ServerConfig, ServerError
from serving.deployment import application
from serving.launcher import end_session
from serving.split import app as split
from signqa.cli.output import print_error

_NODE_CHECK_SECONDS = 2


def main() -> None:
    launcher = os.getppid()
    try:
        config, counts = pickle.load(sys.stdin.buffer)
    except EOFError:  # the launcher was killed during its checks
        return
    # A script's background jobs inherit an ignored SIGINT, and this is how the driver is stopped.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
            _connect(config)
            _serve(config, counts)
    except ServerError as error:
        print_error(error)
        sys.exit(1)
    if config.ray_address is None:  # a private Ray has nothing to save, and is slow to shut down
        if os.getppid() != launcher:  # which would have done this
            end_session(os.getsid(0))
        os._exit(0)


def _interrupt_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _connect(config: ServerConfig) -> None:
    address = config.ray_address
    options = (
        {"address": address} if address else private_ray.init_options(Path.cwd(), config.split)
    )
    try:
        ray.init(logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray's errors here share no base class
        raise ServerError(f"cannot {'join' if address else 'start'} Ray: {error}") from error


def _serve(config: ServerConfig, counts: Path) -> None:
    node = ray.get_runtime_context().get_node_id()
    name = f"signqa-{node[:8]}-{config.port}"
    quiet = {"log_level": "WARNING", "enable_access_log": False}
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    vars(client)["CLIENT_POLLING_INTERVAL_S"] = 0.1  # or starting and stopping each idle for 1 s
    # A Serve that is running already keeps its own proxies and settings.
    serve.start(proxy_location="Disabled", logging_config=quiet)
    try:
        app = split.application(config, node) if config.split else application(config, node, counts)
        serve.run(app, name=name, route_prefix=None, logging_config=quiet)
        print(f"Serving on {config.url} (API reference: {config.url}/docs)", flush=True)
        while _is_alive(node):
            time.sleep(_NODE_CHECK_SECONDS)
    except (KeyboardInterrupt, RuntimeError) as cause:
        serve.delete(name)  # returns once the requests in flight are answered
        if isinstance(cause, RuntimeError):
            reason = str(cause).strip().splitlines()[-1]
            raise ServerError(f"the replica did not start: {reason}") from cause
    else:
        raise ServerError("this machine's Ray node has stopped")


def _is_alive(node_id: str) -> bool:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return any(node["NodeID"] == node_id and node["Alive"] for node in nodes)


if __name__ == "__main__":
    main()
