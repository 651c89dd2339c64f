"""A private Ray cluster of two nodes on loopback, for the job's benchmark and tests."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from serving import private_ray


@dataclass(frozen=True)
class Cluster:
    address: str
    variables: dict[str, str]  # what a driver needs in its environment
    worker_raylet: int  # the process id of the node that is not the head


@contextmanager
def two_nodes(cpus: int, gpus: int = 0) -> Iterator[Cluster]:
    """The nodes share `cpus`, and each has at least one. `gpus` are logical, on the worker."""
    with private_ray.temporary_folder() as folder:
        variables = {**private_ray.prepare(folder), "RAY_TMPDIR": str(folder)}
        variables["RAY_worker_niceness"] = "0"  # or any other work on the machine starves them
        # In a process of its own, since the variables must be set before Ray is imported.
        with subprocess.Popen(
            [sys.executable, "-m", __name__, str(cpus), str(gpus)],
            cwd=Path(__file__).parents[1],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as keeper:
            address, raylet = keeper.stdout.readline().split()
            yield Cluster(address, variables, int(raylet))


def _keep(cpus: int, gpus: int) -> None:
    from ray import cluster_utils

    shared = {"node_ip_address": "127.0.0.1", "object_store_memory": 500 << 20}
    # A lost node is noticed in seconds.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = cluster_utils.Cluster()
    half = max(cpus // 2, 1)
    cluster.add_node(num_cpus=half, include_dashboard=False, _system_config=checks, **shared)
    worker = cluster.add_node(num_cpus=max(cpus - half, 1), num_gpus=gpus, **shared)
    print(cluster.address, worker.all_processes["raylet"][0].process.pid, flush=True)
    sys.stdin.read()  # ends with the parent, however that ends
    cluster.shutdown()


if __name__ == "__main__":
    _keep(*map(int, sys.argv[1:]))
