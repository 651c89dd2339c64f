"""Runs the Ray driver in a session of its own, and clears up after it.

There, a signal to the command's process group cannot reach Ray's processes, which would die
with requests in flight. The driver stops when its standard input closes, so it also stops if
this process is killed.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from serving import private_ray
from serving.config import ASK_KEY_VARIABLE, KEY_VARIABLE, ServerConfig, ServerError
from serving.signals import on_stop
from serving.sockets import listen, on_loopback
from signqa.cli.output import print_error
from signqa.lazy import Lazy
from signqa.ray_address import check_address

# Metrics are mapped files, and to write to one on a full disk would kill the replica.
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def launch(config: ServerConfig) -> int:
    """Serves until a signal comes, and returns the exit status."""
    on_stop(lambda *_: sys.exit(0))  # until the driver has its orders
    exposed = _check_addresses(config)
    with (
        private_ray.temporary_folder() as folder,
        tempfile.TemporaryDirectory(prefix="signqa", dir=_IN_MEMORY) as counts,
    ):
        environment = os.environ | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        for secret in (KEY_VARIABLE, ASK_KEY_VARIABLE):
            environment.pop(secret, None)
        if config.ray_address is None:
            environment |= private_ray.prepare(folder)
        with subprocess.Popen(
            [sys.executable, "-m", "serving.driver"],
            stdin=subprocess.PIPE,
            # Ray puts the driver's folder first on its workers' import path. The user's own
            # folder may hold modules with our names.
            cwd=folder,
            env=environment,
            start_new_session=True,
        ) as driver:
            try:
                _check_models(config)  # while the driver imports Ray
                if exposed:
                    risk = f"anyone who can reach {config.url} can read and change the store"
                    print_error("warning", risk)
                return _supervise(driver, config, Path(counts))
            finally:
                end_session(driver.pid)


def _check_addresses(config: ServerConfig) -> bool:
    """Whether other machines will need no key."""
    with listen(config.host, config.port) as listener:
        exposed = not (config.keys or on_loopback(listener))
    if exposed and not config.no_auth:
        raise ServerError(
            f"{config.host} is open to other machines: set {KEY_VARIABLE} or --api-key, "
            "or give --no-auth"
        )
    if config.ray_address is not None:
        check_address(config.ray_address)
    return exposed


def _check_models(config: ServerConfig) -> None:
    """Meets the usual faults now: Ray would report them late, and in pages of traceback."""
    from serving.models import Models  # slow to import
    from serving.stores import open_store

    # This process lives as long as the server, so it must not take any of the GPU's memory.
    settings = config.settings
    if settings.runtime.on_gpu:
        settings = replace(settings, device="cpu", precision="auto", backend="onnx")
    Models(replace(config, settings=settings), store := Lazy(partial(open_store, config)))
    store().close()


def _supervise(driver: "subprocess.Popen[bytes]", config: ServerConfig, counts: Path) -> int:
    pipe = driver.stdin
    assert pipe is not None
    pickle.dump((config, counts), pipe)
    pipe.flush()
    # A repeated signal changes nothing: wrappers such as `make` and `timeout` send duplicates.
    on_stop(lambda *_: pipe.close())
    return 1 if driver.wait() else 0


def end_session(session: int) -> None:
    """Ray's workers and agents would outlive the driver by seconds, writing to its folder."""
    members = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == session and process.pid != os.getpid():
                process.kill()
                members.append(process)
    psutil.wait_procs(members, timeout=3)
