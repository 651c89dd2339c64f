"""The rendered overlays, the images and compose. `tests/cluster` runs the Serve config."""

import re
import subprocess
import tomllib
from importlib.metadata import distributions, requires, version
from pathlib import Path

import jsonschema
import pytest
import yaml
from packaging.requirements import Requirement
from ray.serve.schema import ServeDeploySchema

from serving.split.arguments import parse
from tests.deploy.monitoring import read_yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SCHEMA = ROOT.parent / "shared" / "data" / "ray.io_rayservices.yaml"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
PINNED = re.compile(r"[\w/]+:v?\d+\.\d+[\w.-]*")


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def overlay(request):
    return DEPLOY / "kubernetes" / request.param


@pytest.fixture(scope="module")
def rendered(overlay, program):
    text = subprocess.check_output([program("kubectl"), "kustomize", overlay])
    return {(x["kind"], x["metadata"]["name"]): x for x in yaml.safe_load_all(text)}


@pytest.fixture(scope="module")
def kuberay():
    """KubeRay's schema, closed: Kubernetes would drop a misspelt field, or refuse it."""
    if not SCHEMA.exists():
        pytest.skip(f"KubeRay's schema is not at {SCHEMA}")
    versions = yaml.load(SCHEMA.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    [schema] = (x["schema"]["openAPIV3Schema"] for x in versions if x["name"] == "v1")
    for part in parts(schema):
        if part.get("type") == "object" and "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema


def parts(tree):
    """Every mapping in it."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from parts(branch)


def under(key, tree):
    return [part[key] for part in parts(tree) if key in part]


def clusters(rendered):
    service, job = rendered["RayService", "signqa"], rendered["RayJob", "signqa-precompute"]
    return service["spec"]["rayClusterConfig"], job["spec"]["rayClusterSpec"]


def test_the_manifests_follow_kuberays_schema(rendered, kuberay):
    service = rendered["RayService", "signqa"]
    jsonschema.Draft4Validator(kuberay).validate(service)
    # A RayJob holds the same kind of cluster, and the databases the same kind of pod.
    cluster = kuberay["properties"]["spec"]["properties"]["rayClusterConfig"]
    jsonschema.Draft4Validator(cluster).validate(clusters(rendered)[1])
    pod = cluster["properties"]["headGroupSpec"]["properties"]["template"]
    for template in under("template", list(rendered.values())):
        jsonschema.Draft4Validator(pod).validate(template)
    misspelt = service | {"spec": service["spec"] | {"serveConfig2": ""}}
    assert not jsonschema.Draft4Validator(kuberay).is_valid(misspelt)


def test_the_serve_config_is_accepted_and_its_replicas_fit(rendered, overlay, monkeypatch):
    text = rendered["RayService", "signqa"]["spec"]["serveConfigV2"]
    source = overlay if overlay.name == "gpu" else DEPLOY
    assert text == (source / "serve.yaml").read_text()
    [application] = ServeDeploySchema.model_validate(yaml.safe_load(text)).applications
    monkeypatch.setenv("SIGNQA_API_KEY", "key")
    _, arguments = parse(application.args)
    scales = [arguments.ingress, arguments.detect, arguments.encode, arguments.decode]
    for asked, resource in ("num_cpus", "cpu"), ("num_gpus", "nvidia.com/gpu"):
        groups = clusters(rendered)[0]["workerGroupSpecs"]
        room = sum(x["maxReplicas"] * int(under("limits", x)[0].get(resource, 0)) for x in groups)
        assert sum(x.max_replicas * getattr(x, asked) for x in scales) <= room
    assert any(x.num_gpus for x in scales) == (overlay.name == "gpu")
    assert all(x.device == "cuda" and x.gpu_memory for x in scales if x.num_gpus)


def test_pods_are_pinned_limited_and_unprivileged(rendered):
    for pod in (x["spec"] for x in under("template", list(rendered.values()))):
        [container] = pod["containers"]
        limits = container["resources"]["limits"]
        assert pod["securityContext"]["runAsNonRoot"] and "memory" in limits
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        assert PINNED.fullmatch(container["image"])
        if container["name"] == "ray":
            kind = "cuda" if "nvidia.com/gpu" in limits else "cpu"
            assert container["image"] == f"signqa:{VERSION}-{kind}"
    for cluster in clusters(rendered):
        assert cluster["rayVersion"] == version("ray")
        assert cluster["authOptions"]["mode"] == "token" and cluster["enableInTreeAutoscaling"]


def test_every_reference_resolves(rendered):
    everything, service = list(rendered.values()), clusters(rendered)[0]
    assert {x["metadata"].get("namespace") for x in everything} == {"signqa", None}
    assert not {("ConfigMap", x["name"]) for x in under("configMapRef", everything)} - set(rendered)
    assert ("ConfigMap", "serve") not in rendered
    assert (
        "Service",
        service["gcsFaultToleranceOptions"]["redisAddress"].split(":")[0],
    ) in rendered
    # No secret is shipped, so the manual must make each one.
    assert "Secret" not in {kind for kind, _ in rendered}
    manual = (ROOT / "docs" / "deployment.md").read_text()
    for secret in under("secretKeyRef", everything) + under("credentials", everything):
        assert secret.get("optional") or f"--from-literal={secret['key']}=" in manual
    head = service["headGroupSpec"]["template"]
    monitor = rendered["PodMonitor", "signqa"]["spec"]
    labels = head["metadata"]["labels"] | {"ray.io/node-type": "head"}
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    ports = {x["name"]: x["containerPort"] for x in under("ports", head)[0]}
    [backend] = under("service", rendered["Ingress", "signqa"])
    assert ports[monitor["podMetricsEndpoints"][0]["port"]] == backend["port"]["number"]


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_an_image_is_pinned_and_not_root(name):
    text = (DEPLOY / "docker" / f"{name}.Dockerfile").read_text()
    [base] = re.findall(r"^ARG \w+=(.*)", text, re.MULTILINE)
    assert PINNED.fullmatch(base) and f"-t signqa:{VERSION}-{name} " in text
    assert re.findall(r"^USER (.*)", text, re.MULTILINE)[-1] == "10001"
    copied = {
        x for own in re.findall(r"^COPY (\w.*) \S+$", text, re.MULTILINE) for x in own.split()
    }
    assert copied and all((ROOT / path).exists() for path in copied)
    if name == "cpu":
        assert copied >= {"export", "featurestore", "serving", "signqa", "training"}


@pytest.mark.skipif(not list(distributions(name="onnxruntime-gpu")), reason="no GPU build here")
def test_the_cuda_image_pins_what_onnx_runtime_asks_for():
    pins = dict(re.findall(r"(.+)==(.+)", (DEPLOY / "docker" / "cuda-libraries.txt").read_text()))
    wanted = [Requirement(x) for x in requires("onnxruntime-gpu") if x.startswith("nvidia")]
    assert wanted and all(pins[x.name] in x.specifier for x in wanted)


def test_compose_is_pinned_on_loopback_and_mounts_real_files():
    for service in read_yaml(DEPLOY / "compose.yaml")["services"].values():
        assert PINNED.fullmatch(service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        files = [x.split(":")[0] for x in service["volumes"] if x.startswith(".")]
        assert all((DEPLOY / file).is_file() for file in files)
