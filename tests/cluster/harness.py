"""Runs `deploy/serve.yaml` on three Ray nodes, and watches it from outside."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import yaml

from tests.serving.harness import FULL_KEY, PATIENCE, Client, free_port, wait_until

CONFIG = Path(__file__).parents[2] / "deploy" / "serve.yaml"
PROGRAMS = Path(sys.executable).parent
# Only the head has CPUs and only the others have GPUs, so no model runs where the ingress does.
NODES = [{"num_cpus": 2}, *[{"num_cpus": 0, "num_gpus": 1}] * 2]
# One GPU has room for five, so a rollout cannot replace all three deployments at the same moment.
_ON_GPU = {"num_cpus": 0, "num_gpus": 0.2, "gpu_memory": 2, "max_replicas": 1}
_QUICK = {"upscale_delay_s": 1, "downscale_delay_s": 6, "look_back_period_s": 3}
SCALES = {
    "ingress": {"max_replicas": 1},
    "detect": _ON_GPU | _QUICK | {"max_replicas": 3},
    "encode": _ON_GPU,
    "decode": _ON_GPU,
}


class Site(Client):
    """Node number N keeps its cache in `folder/N`."""

    def __init__(self, cluster, folder, args):
        super().__init__(free_port(), FULL_KEY)
        self.cluster, self.folder, self._args = cluster, folder, args
        self.environment = os.environ | cluster.variables

    def deploy(self, **args):
        """Returns once every replica is of this release."""
        config, old = yaml.safe_load(CONFIG.read_text()), self.replicas()
        # The nodes share an address, so only one can have the port.
        config["proxy_location"] = "HeadOnly"
        config["http_options"] |= {"host": "127.0.0.1", "port": self.port}
        config["applications"][0]["args"] |= SCALES | self._args | args
        (self.folder / "serve.yaml").write_text(yaml.safe_dump(config))
        run = [
            PROGRAMS / "serve",
            "run",
            "serve.yaml",
            "--non-blocking",
            "-a",
            self.cluster.address,
        ]
        subprocess.run(run, cwd=self.folder, env=self.environment, check=True, timeout=PATIENCE)

        def is_done():
            new = self.replicas()
            return {name for name, _ in new} == SCALES.keys() and not new & old

        wait_until(is_done, pause=1)

    def replicas(self):
        """Each one's deployment and id."""
        with suppress(httpx.TransportError, ValueError):
            labels = [sample.labels for sample in self.samples("signqa_replicas")]
            return {(own["deployment"], own["replica"]) for own in labels}
        return set()

    def wait_for_detectors(self, count):
        wait_until(lambda: sum(name == "detect" for name, _ in self.replicas()) == count, pause=1)

    def kill_a_detectors_node(self):
        """All its processes at once, and its disk."""
        for number, raylet in enumerate(map(psutil.Process, self.cluster.raylets)):
            workers = raylet.children(recursive=True)
            if any(":detect" in _title(worker) for worker in workers):
                for process in (raylet, *workers):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                shutil.rmtree(self.folder / str(number))
                return
        raise AssertionError("no node runs a detector")

    @contextmanager
    def loadtest(self, *options):
        """Gives its totals, which are filled in once it has been stopped."""
        command = [PROGRAMS / "signqa", "loadtest", self.url, "--json", "--duration", "1000"]
        command += ["--timeout", str(PATIENCE), "--photos", "2", *options]
        totals, before = {}, self.metric("signqa_requests_total", route="/v1/answer")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as load:
            try:
                wait_until(
                    lambda: self.metric("signqa_requests_total", route="/v1/answer") > before, 0.5
                )
                yield totals
                load.send_signal(signal.SIGINT)
                totals |= json.loads(load.communicate(timeout=PATIENCE)[0])["steps"][0]["total"]
            finally:
                load.kill()


@contextmanager
def repeating(request, pause):
    """Gives the list of replies, which grows meanwhile."""
    replies, done = [], threading.Event()

    def repeat():
        while not done.is_set():
            replies.append(request())
            done.wait(pause)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield replies
        finally:
            done.set()
        running.result()


def _title(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""
