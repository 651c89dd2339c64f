"""Builds the application: `serve run serving.split.app:build`, or `signqa serve --split`."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray import serve

from serving.config import ServerConfig
from serving.deployment import OPTIONS, on_node
from serving.lineup import DECODE, DETECT, ROLES
from serving.options import parse_size
from serving.split import scaling
from serving.split.arguments import Scale, parse
from serving.split.ingress import Ingress, ListeningIngress
from serving.split.plan import INGRESS, Plan
from serving.split.worker import Worker
from signqa.settings import parse_gpu_memory

_INGRESS_TARGET = 64  # requests in flight for each replica
_HEAD = {"node:__internal_head__": 0.001}


def build(args: dict[str, Any]) -> serve.Application:
    """Behind Serve's proxies, on any nodes. `docs/cluster.md` lists the arguments."""
    config, arguments = parse(args)
    plan = Plan(config, _release(config), folder_by_node=not args.get("store"))

    def options(name: str) -> dict[str, Any]:
        scale: Scale = getattr(arguments, name)
        actor: dict[str, Any] = {"num_cpus": scale.num_cpus, "num_gpus": scale.num_gpus}
        if scale.memory:
            actor["memory"] = parse_size(f"{name}.memory", scale.memory)
        if name in (INGRESS, DETECT) and not config.shared_store:  # then both use one LMDB
            actor["resources"] = _HEAD
        return {
            "ray_actor_options": actor,
            "autoscaling_config": _autoscaling(name, scale, config),
            "max_replicas_per_node": scale.max_replicas_per_node,
            "max_surge_percent": 25,  # an old replica stops only once a new one is warm
            # A replica goes on taking calls until every router has heard that it is stopping.
            "graceful_shutdown_wait_loop_s": 2,
        }

    workers = {
        role: _deployment(Worker, role, options(role)).bind(
            _with_device(plan, getattr(arguments, role)), role
        )
        for role in ROLES
    }
    return _deployment(serve.ingress()(Ingress), INGRESS, options(INGRESS)).bind(plan, workers)


def application(config: ServerConfig, node_id: str) -> serve.Application:
    """All on that node, which has the store, the bundles and the address."""
    plan, here = Plan(config, _release(config)), {"ray_actor_options": on_node(node_id)}
    scale = Scale(max_replicas=config.max_replicas)
    workers = {
        role: _deployment(
            Worker, role, here | {"autoscaling_config": _autoscaling(role, scale, config)}
        ).bind(plan, role)
        for role in ROLES
    }
    # Serve warns about a deployment with `num_replicas` among others that scale.
    fixed = {"min_replicas": config.replicas, "max_replicas": config.replicas}
    ingress = _deployment(ListeningIngress, INGRESS, here | {"autoscaling_config": fixed})
    return ingress.bind(plan, workers)


def _deployment(replica: Any, name: str, options: Mapping[str, Any]) -> serve.Deployment:
    made: serve.Deployment = serve.deployment(replica, name=name, **{**OPTIONS, **options})
    return made


def _autoscaling(name: str, scale: Scale, config: ServerConfig) -> dict[str, Any]:
    times = scale.model_dump(include={"upscale_delay_s", "downscale_delay_s", "look_back_period_s"})
    return times | {
        "min_replicas": scale.min_replicas if name != DECODE or config.has_own_models else 0,
        "max_replicas": scale.max_replicas,
        "metrics_interval_s": scale.look_back_period_s / 3,
        **(
            {"target_ongoing_requests": _INGRESS_TARGET}
            if name == INGRESS
            else {"policy": {"policy_function": scaling.policy}}
        ),
    }


def _with_device(plan: Plan, scale: Scale) -> Plan:
    """Ray only counts a fraction of a GPU. The memory limit is what keeps a replica within it."""
    settings = plan.config.settings
    settings = replace(
        settings,
        device=scale.device or settings.device,
        gpu_memory=parse_gpu_memory(scale.gpu_memory or settings.gpu_memory),
    )
    return replace(plan, config=replace(plan.config, settings=settings))


def _release(config: ServerConfig) -> str:
    """The same for the same configuration, since Serve may build an application twice."""
    return hashlib.sha256(repr(config).encode(errors="replace")).hexdigest()[:16]
