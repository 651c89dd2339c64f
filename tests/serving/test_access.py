"""Keys, other sites, and what the server keeps."""

import hashlib
from pathlib import Path

import httpx
import numpy as np

from featurestore.store import FeatureStore
from signqa import images
from tests.serving.harness import (
    ASK_KEY,
    CORPUS_NAME,
    FULL_KEY,
    QUESTION,
    as_served,
    assert_refused,
    bearer,
    in_base64,
)
from tests.serving.test_chat import showing
from tests.test_location import located, traces


def test_every_route_but_the_probes_needs_a_key(guarded):
    described = guarded.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    wrong = [{}, bearer(FULL_KEY[:-1]), bearer(FULL_KEY + "0"), {"Authorization": FULL_KEY}]
    with httpx.Client(base_url=guarded.url, trust_env=False) as stranger:
        for method, path in set(routes) - {("get", "/healthz"), ("get", "/readyz")}:
            for headers in wrong:
                reply = stranger.request(method, path, headers=headers)
                assert_refused(reply, 401, "unauthorized", "key")
        for path in ("/", "/docs", "/openapi.json", "/healthz", "/readyz"):
            assert stranger.get(path).status_code == 200
    for headers in (bearer("a-second-key"), {"Host": "signs.example.test"}):
        assert guarded.http.get("/v1/access", headers=headers).json() == {"access": "full"}


def test_an_ask_only_key(guarded, sign):
    def send(method, route, **body):
        return guarded.http.request(method, route, headers=bearer(ASK_KEY), **body)

    image_id = send("POST", "/v1/images", content=sign.read_bytes()).json()["image_id"]
    by_id, by_name = ({"question": QUESTION, "image_id": ref} for ref in (image_id, CORPUS_NAME))
    for reply in [
        send("DELETE", f"/v1/images/{image_id}"),
        send("GET", "/v1/search?q=pho"),
        send("GET", "/metrics"),
        send("GET", f"/v1/images/{CORPUS_NAME}"),
        send("POST", "/v1/answer", json=by_name),
    ]:
        assert_refused(reply, 403, "forbidden", "may only ask")
    good, bad = send("POST", "/v1/answers", json={"items": [by_id, by_name]}).json()["answers"]
    assert (good["image_id"], bad["error"]["code"]) == (image_id, "forbidden")
    assert send("GET", f"/v1/images/{image_id}").status_code == 200
    assert send("GET", "/v1/access").json() == {"access": "ask"}


def test_keys_reach_no_log_and_no_ray_process(guarded):
    guarded.ask(image_id=CORPUS_NAME)
    logs = [path for path in Path(guarded.driver().cwd()).rglob("*") if path.is_file()]
    assert logs
    seen = [path.read_bytes() for path in [guarded.errors, *logs]]
    seen.append(str(guarded.driver().environ()).encode())
    assert not any(key.encode() in text for key in (FULL_KEY, ASK_KEY) for text in seen)


def test_other_sites_are_kept_out(server, stored_id, new_photo):
    route = f"/v1/images/{stored_id}"
    foreign = [("Host", name) for name in ("a.test", "localhost.a.test", "127.0.0.1.a.test")]
    foreign += [("Origin", site) for site in ("http://a.test", "null", "http://127.0.0.1:1")]
    for name, value in [*foreign, ("Sec-Fetch-Site", "cross-site")]:
        for reply in [
            server.http.get(route, headers={name: value}),
            server.http.delete(route, headers={name: value}),
            server.http.post("/v1/images", content=new_photo(), headers={name: value}),
        ]:
            assert_refused(reply, 403, "forbidden", name)
    for host in (f"localhost:{server.port}", "[::1]:9000", "signs.test"):
        headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert server.http.get(route, headers=headers).status_code == 200


def test_store_false_keeps_nothing(server, pipeline, new_photo):
    photo, post = new_photo(), server.http.post
    query = {"question": QUESTION, "image": in_base64(photo)}
    form = {"data": {"question": QUESTION, "store": "false"}, "files": {"image": photo}}
    chat = {"messages": [showing(photo)], "store": False}
    with FeatureStore(server.store) as store:
        before = store.stats()
        answers = [
            post("/v1/answer", json=query | {"store": False}).json(),
            post("/v1/answer?store=false", json=query).json(),
            post("/v1/answer", **form).json(),
            *post("/v1/answers", json={"items": [query], "store": False}).json()["answers"],
            post("/v1/chat/completions", json=chat).json()["signqa"],
        ]
        texts = [post("/v1/images?store=false", content=photo), post("/v1/images", **form)]
        assert store.stats() == before
    unkept = {"cached": False, "stored": False}
    assert answers == [as_served(pipeline.ask(photo, QUESTION), **unkept)] * 5
    assert [reply.json() for reply in texts] == [as_served(pipeline.read(photo), **unkept)] * 2


def test_a_kept_photo_has_no_location(server):
    photo = located("JPEG", orientation=6)
    image_id = server.http.post("/v1/images", content=photo).json()["image_id"]
    assert image_id == hashlib.sha256(photo).hexdigest()
    with FeatureStore(server.store) as store:
        kept = store.kept_photo(image_id)
    assert not any(traces(kept))
    assert np.array_equal(images.decode(kept), images.decode(photo))


def test_past_the_limit_a_question_is_still_answered(guarded, pipeline, new_photo):
    photo, before = new_photo(), guarded.metric("signqa_store_refusals_total")
    reply = guarded.ask(image=in_base64(photo)).json()
    assert reply == as_served(pipeline.ask(photo, QUESTION), cached=False, stored=False)
    assert_refused(guarded.ask(image_id=reply["image_id"]), 404, "unknown_image")
    assert_refused(guarded.http.post("/v1/images", content=photo), 507, "store_full", "limit")
    assert guarded.metric("signqa_store_refusals_total") - before == 2
