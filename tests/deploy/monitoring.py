"""A real Prometheus, and the check of the dashboard's and alerts' queries against it."""

import json
import math
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from tests.serving.harness import free_port

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


@contextmanager
def prometheus(program, folder, targets, key):
    """Gives its URL. It runs on compose's configuration, but scrapes each second."""
    config = read_yaml(MONITORING / "prometheus.yaml")
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    job |= {"authorization": {"credentials": key}, "static_configs": [{"targets": list(targets)}]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yaml", "--log.level=warn"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            yield f"http://{address}"
        finally:
            process.kill()


def check_queries(url):
    """The server must have answered, read photos and refused requests while it was scraped."""
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    shown = [x["expr"].replace("$__rate_interval", "30m") for own in panels for x in own["targets"]]
    [group] = read_yaml(MONITORING / "alerts.yaml")["groups"]
    alerts = [rule["expr"] for rule in group["rules"]]
    # A sound server raises no alert, so it is their series that must exist. It has had no 5xx,
    # and may have given no null.
    series = {
        re.sub(r', status=~"5\.\."', "", found).replace("abstentions", "answers")
        for expr in alerts
        for found in re.findall(r"\b(?:signqa_\w+|up\b)(?:\{.*?\})?", expr)
    }
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:

        def values(expr):
            reply = client.get("/api/v1/query", params={"query": expr})
            assert reply.is_success, (expr, reply.text)
            return [float(x["value"][1]) for x in reply.json()["data"]["result"]]

        empty, deadline = [*shown, *series], time.monotonic() + 60
        while empty and time.monotonic() < deadline:  # a rate needs two scrapes
            with suppress(httpx.ConnectError):
                if client.get("/-/ready").is_success:
                    empty = [x for x in empty if not any(map(math.isfinite, values(x)))]
            time.sleep(0.5 * bool(empty))
        assert not empty, f"these queries give nothing: {empty}"
        for expr in alerts:
            values(expr)
