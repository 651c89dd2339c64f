"""A private Ray cluster on loopback, for benchmarks and tests."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serving import private_ray


@dataclass(frozen=True)
class Cluster:
    address: str
    variables: dict[str, str]  # what a driver needs in its environment
    raylets: list[int]  # each node's process id, the head's first


def two_nodes(cpus: int, gpus: int = 0) -> AbstractContextManager[Cluster]:
    """The nodes share `cpus`, and each has at least one. `gpus` are logical, on the worker."""
    half = max(cpus // 2, 1)
    return nodes({"num_cpus": half}, {"num_cpus": max(cpus - half, 1), "num_gpus": gpus})


@contextmanager
def nodes(*options: dict[str, Any]) -> Iterator[Cluster]:
    """Each node's options, the head's first. `variables` among them are its own environment."""
    with private_ray.temporary_folder() as folder:
        variables = {**private_ray.prepare(folder), "RAY_TMPDIR": str(folder)}
        variables["RAY_worker_niceness"] = "0"  # or any other work on the machine starves them
        # In a process of its own, since the variables must be set before Ray is imported.
        with subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(options)],
            cwd=Path(__file__).parents[1],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as keeper:
            address, *raylets = keeper.stdout.readline().split()
            yield Cluster(address, variables, list(map(int, raylets)))


def _keep(options: list[dict[str, Any]]) -> None:
    from ray import cluster_utils

    shared = {"node_ip_address": "127.0.0.1", "object_store_memory": 500 << 20}
    # A lost node is noticed in seconds.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    options[0] |= {"include_dashboard": False, "_system_config": checks}
    cluster, raylets = cluster_utils.Cluster(), []
    for own in options:
        os.environ.update(own.pop("variables", {}))
        raylets.append(cluster.add_node(**shared, **own).all_processes["raylet"][0].process.pid)
    print(cluster.address, *raylets, flush=True)
    sys.stdin.read()  # ends with the parent, however that ends
    cluster.shutdown()


if __name__ == "__main__":
    _keep(json.loads(sys.argv[1]))
