"""The split placement on three Ray nodes with logical GPUs, SeaweedFS and PostgreSQL.

The tests share one cluster, which loses a node and changes its models on the way.
"""

import os
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest

from benchmarks.two_nodes import nodes
from signqa import Pipeline
from signqa.precompute.job import precompute
from signqa.precompute.stages import Models
from tests.cluster.harness import NODES, Site, repeating
from tests.deploy.monitoring import check_queries, prometheus
from tests.serving.harness import (
    CORPUS_NAME,
    FULL_KEY,
    QUESTION,
    as_served,
    assert_refused,
    bearer,
    in_base64,
    wait_until,
)
from tests.tiny_vision import tiny_vision


@dataclass
class Release:
    """A ViT, a LaTr that was trained on its features, and a reader."""

    vision: Path
    t5: Path
    quality: str

    @property
    def args(self):
        return {"vision": str(self.vision), "model": [f"t5={self.t5}"], "quality": self.quality}

    def pipeline(self, store, **changes):
        settings = {"answerer": self.t5, "vision": self.vision, "quality": self.quality}
        return Pipeline(store, **settings | changes)


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    from export.t5.bundle import save_answerer
    from signqa.vision.encoder import VisionEncoder
    from tests.t5.tiny_models import tiny_trained

    def release(seed, quality):
        folder, trained = (
            tmp_path_factory.mktemp("release"),
            tiny_trained("latr", seed, answer_tokens=24),
        )
        trained.needs["vit"] = VisionEncoder(tiny_vision(folder / "vit", seed)).fingerprint
        save_answerer(trained, folder / "t5", precisions=())
        return Release(folder / "vit", folder / "t5", quality)

    return release(0, "best"), release(1, "fast")


@pytest.fixture(scope="module")
def site(tmp_path_factory, seaweedfs, postgres, releases, sign):
    folder, url = tmp_path_factory.mktemp("site"), f"s3://corpus/{uuid.uuid4().hex}"
    (corpus := folder / "corpus" / CORPUS_NAME).parent.mkdir(parents=True)
    corpus.write_bytes(sign.read_bytes())
    with ExitStack() as held:
        patch = held.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SIGNQA_CATALOG", postgres())
        patch.setenv("SIGNQA_API_KEY", FULL_KEY)
        if hasattr(os, "sched_setaffinity"):  # so that a modest load overloads any machine
            held.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
            os.sched_setaffinity(0, sorted(cores)[:2])
        stores = ({"variables": {"SIGNQA_STORE": str(folder / str(n))}} for n in range(len(NODES)))
        cluster = held.enter_context(nodes(*map(dict.__or__, NODES, stores)))
        precompute([folder / "corpus"], url, Models(quality=releases[0].quality))
        site = Site(cluster, folder, {"shared_store": url, "device": "cpu", "max_wait": "10ms"})
        held.callback(site.http.close)
        site.deploy(**releases[0].args)
        yield site


@pytest.fixture
def new_photo(sign):
    return lambda: sign.read_bytes() + uuid.uuid4().bytes


def test_ids_and_names_work_across_nodes_until_deleted(site, releases, new_photo, sign, tmp_path):
    ready = site.http.get("/readyz", headers={"X-Request-ID": "mine"})
    assert (ready.status_code, ready.headers["x-request-id"]) == (200, "mine")
    assert_refused(site.http.get("/v1/models", headers=bearer("wrong")), 401, "unauthorized")
    assert_refused(site.http.post("/v1/images", content=b"no photo"), 400, "bad_image")
    own = site.http.post("/v1/images", content=new_photo()).json()["image_id"]
    wait_until(lambda: site.ask(image_id=CORPUS_NAME).is_success, pause=0.5)
    with releases[0].pipeline(tmp_path) as local:
        default, t5 = (x.ask(sign, QUESTION) for x in (local.with_answerer(None), local))
    assert site.ask(image_id=CORPUS_NAME).json() == as_served(default)
    items = [{"question": QUESTION, "image_id": own, "model": x} for x in ("signqa", "t5")]
    answers = site.http.post("/v1/answers", json={"items": items}).json()["answers"]
    assert answers == [as_served(default, image_id=own), as_served(t5, image_id=own)]
    # The upload was read on another node, so the ingress had to fetch its text too.
    assert site.metric("signqa_cache_fills_total", deployment="ingress") >= 2
    assert site.metric("signqa_stage_seconds_count", deployment="decode", stage="decode") == 1

    def search():
        hits = site.http.get("/v1/search", params={"q": "pho bo"}).json()["results"]
        return {hit["image_id"] for hit in hits}

    assert search() == {own, default.image_id}
    assert site.http.delete(f"/v1/images/{own}").status_code == 204
    assert_refused(site.ask(image_id=own, model="t5"), 404, "unknown_image")
    assert search() == {default.image_id}


def test_tokens_stream_from_the_decoding_deployment(site, releases, sign, tmp_path):
    image = {"url": f"data:image/jpeg;base64,{in_base64(sign.read_bytes())}"}
    content = [{"type": "text", "text": QUESTION}, {"type": "image_url", "image_url": image}]
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key=FULL_KEY, max_retries=0) as client:
        chunks = client.chat.completions.create(
            model="t5", messages=[{"role": "user", "content": content}], stream=True
        )
        pieces = [text for chunk in chunks if (text := chunk.choices[0].delta.content)]
    with releases[0].pipeline(tmp_path) as local:
        assert "".join(pieces) == local.ask(sign, QUESTION).answer and len(pieces) > 1


def test_an_overload_adds_replicas_which_survive_a_lost_node_and_go_again(
    site, new_photo, program, tmp_path
):
    def upload():
        return site.http.post("/v1/images", content=new_photo())

    def wait_for_another(replies):
        start = len(replies)
        wait_until(lambda: any(reply.is_success for reply in replies[start + 1 :]))

    site.wait_for_detectors(1)
    with prometheus(program, tmp_path, [f"127.0.0.1:{site.port}"], FULL_KEY) as monitor:
        with (
            site.loadtest("--new-share", "1", "--rate", "20") as totals,
            repeating(upload, pause=0.1) as uploads,
        ):
            site.wait_for_detectors(3)
            wait_for_another(uploads)
            site.kill_a_detectors_node()
            wait_for_another(uploads)
        check_queries(monitor)
    assert totals["answers"] and totals["errors"].keys() == {"429"}
    assert {reply.status_code for reply in uploads} == {200, 429}
    for reply in (reply.json() for reply in uploads if reply.is_success):
        assert site.http.get(f"/v1/images/{reply['image_id']}").json() == reply | {"cached": True}
    site.wait_for_detectors(1)


def test_a_rollout_fails_no_request_and_mixes_no_models(site, releases, new_photo, sign, tmp_path):
    def outcome(answer):
        return answer["answer"], answer["confidence"]

    def local(release, **changes):
        with release.pipeline(tmp_path, **changes) as pipeline:
            [photo] = pipeline.features_stream([sign], pipeline.answerer.needs)
        return pipeline, photo

    def answered(pipeline, photo):
        return outcome(pipeline.answer_batch([(photo, QUESTION)])[0].to_json())

    # Any answerer may be given either reader's text, but only its own ViT's features.
    old, new = ([local(release, quality=x.quality) for x in releases] for release in releases)
    allowed = {answered(*pair) for pair in (*old, *new)}
    assert allowed.isdisjoint([answered(old[0][0], new[0][1]), answered(new[1][0], old[1][1])])

    stored = site.http.post("/v1/images", content=new_photo()).json()["image_id"]
    with (
        site.loadtest("--rate", "3") as totals,
        repeating(lambda: site.ask(model="t5", image=in_base64(new_photo())), pause=1) as fresh,
        repeating(lambda: site.ask(model="t5", image_id=stored), pause=0.2) as known,
    ):
        wait_until(lambda: fresh and known)
        site.deploy(**releases[1].args)
        counts = len(fresh), len(known)
        wait_until(lambda: len(fresh) > counts[0] + 1 and len(known) > counts[1] + 2)
    assert totals["answers"] and not totals["errors"]
    for replies in (fresh, known):
        assert [reply.text for reply in replies if not reply.is_success] == []
        outcomes = [outcome(reply.json()) for reply in replies]
        assert set(outcomes) <= allowed
        assert (outcomes[0], outcomes[-1]) == (answered(*old[0]), answered(*new[1]))
