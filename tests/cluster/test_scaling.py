"""The scaling policy, and the arguments of a Serve config."""

import asyncio
from types import SimpleNamespace

import pytest

from serving.lineup import ROLES, Lineup
from serving.schemas import MAX_ITEMS
from serving.split.app import build
from serving.split.remote import RemoteStages
from serving.split.scaling import policy
from serving.split.worker import Reply
from signqa.errors import BadSetting


def wanted(running, state=None, **totals):
    reports = {name: {"a replica": value} for name, value in totals.items()}
    context = SimpleNamespace(
        current_num_replicas=running, policy_state=state or {}, aggregated_metrics=reports
    )
    return policy(context)


def test_batches_fill_before_a_replica_is_added():
    assert wanted(1, batches=2, served=100)[0] == 1
    assert wanted(1, batches=5, served=100)[0] == 2.5


def test_refusals_add_replicas_however_short_the_queue():
    assert wanted(2, batches=0.5, served=100, refused=50)[0] == 3
    assert wanted(2, batches=0.5, served=100, refused=5000)[0] == 4
    assert wanted(2, batches=0.5, served=1000, refused=1)[0] < 1


def test_replicas_stay_for_as_long_as_the_load_needs_them():
    _, state = wanted(2, batches=1, served=200, refused=200)
    assert wanted(4, state, batches=0.5, served=400)[0] == 4
    assert wanted(4, state, batches=0.1, served=160)[0] == 2
    assert wanted(4, state)[0] == 0


class Deployment:
    """A handle that notes the refusals that it is told of, and replies once it is let."""

    def __init__(self):
        self.refused, self.free = 0, asyncio.Event()

    def options(self, **_):
        return self

    async def remote(self, refused, *_):
        self.refused += refused
        await self.free.wait()
        return Reply("release", Lineup())


@pytest.mark.parametrize("slower", ["encode", "decode"])
def test_refusals_count_against_the_slower_half_of_a_t5(slower):
    async def refusals():
        handles = {role: Deployment() for role in ROLES}
        stages = RemoteStages(handles, "release")
        waiting = asyncio.create_task(stages.call(slower, "describe"))
        await asyncio.sleep(0)
        for queue in ("batches", "generations"):
            stages.note_refusal(queue)
        for role, handle in handles.items():
            handle.free.set()
            await stages.call(role, "describe")
        await waiting
        return {role: handle.refused for role, handle in handles.items() if handle.refused}

    assert asyncio.run(refusals()) == {slower: MAX_ITEMS + 1}


def test_each_deployment_gets_its_share_of_a_gpu():
    share = {"num_gpus": 0.25, "gpu_memory": "5GB", "device": "cuda"}
    args = {"no_auth": True, "device": "cpu", "shared_store": "s3://a/b", "encode": share}
    workers = build(args)._bound_deployment.init_args[1]
    encode, detect = (workers[name]._bound_deployment for name in ("encode", "detect"))
    assert [x.ray_actor_options["num_gpus"] for x in (encode, detect)] == [0.25, 0]
    runtimes = [x.init_args[0].config.settings.runtime for x in (encode, detect)]
    assert [(x.device, x.gpu_memory) for x in runtimes] == [("cuda", 5), ("cpu", None)]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"no_auth": False}, "SIGNQA_API_KEY"),
        ({"api_key": "secret"}, "api_key"),
        ({"detect": {"max_replica": 3}}, "max_replica"),
        ({"detect": {"min_replicas": 5, "max_replicas": 2}}, "max_replicas"),
        ({"retention": 30}, "retention"),
        ({"shared_store": "/data/store"}, "URL"),
    ],
)
def test_a_bad_argument_is_named(args, cause):
    with pytest.raises(BadSetting, match=cause):
        build({"no_auth": True} | args)
