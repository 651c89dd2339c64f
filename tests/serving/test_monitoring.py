"""Probes, metrics and each reply's own headers."""

import re

from tests.serving.harness import in_base64


def test_probes(server):
    assert server.http.get("/healthz").json() == {"status": "ok"}
    assert server.http.get("/readyz").json() == {"status": "ready"}


def test_metrics_count_what_happened(server, stored_id, new_photo):
    def counts():
        return [
            server.metric("signqa_requests_total", route="/v1/answer", status="200"),
            server.metric("signqa_requests_total", route="/v1/answer", status="404"),
            server.metric("signqa_request_seconds_count", route="/v1/answer"),
            server.metric("signqa_cache_hits_total"),
            server.metric("signqa_cache_misses_total"),
            server.metric("signqa_answers_total", model="signqa"),
            server.metric("signqa_store_images"),
            *(server.metric("signqa_batch_size_sum", stage=s) for s in ("read", "answer")),
            *(server.metric("signqa_queue_seconds_count", stage=s) for s in ("read", "answer")),
            *(server.metric("signqa_stage_seconds_count", stage=s) for s in ("read", "answer")),
        ]

    before = counts()
    for image_id in (stored_id, stored_id, "0" * 64):
        server.ask(image_id=image_id)
    server.http.post("/v1/images", content=new_photo())
    changes = [a - b for a, b in zip(counts(), before, strict=True)]
    assert changes == [2, 1, 3, 2, 1, 2, 1, 1, 2, 1, 2, 1, 2]


def test_metrics_have_our_prefix_and_no_text_from_requests(server, stored_id):
    server.http.get(f"/v1/images/{stored_id}")
    server.http.request("PROPFIND", "/somewhere")
    text = server.http.get("/metrics").text
    assert all(line.startswith(("#", "signqa_")) for line in text.splitlines())
    assert not re.search(f"{stored_id}|PROPFIND|somewhere", text)


def test_replies_have_an_id_and_timings(server, new_photo):
    reply = server.ask(image=in_base64(new_photo()))
    spent = {
        k: float(v) for k, v in re.findall(r"(\w+);dur=([\d.]+)", reply.headers["server-timing"])
    }
    assert spent.keys() == {"queue", "read", "answer", "total"}
    assert 0 < spent["read"] < spent["total"] <= 1000 * reply.elapsed.total_seconds()

    given = ["", "", "not an id", "trace-42"]
    replies = [server.http.get("/v2", headers={"X-Request-ID": text}) for text in given]
    ids = [reply.headers["x-request-id"] for reply in replies]
    assert len(set(ids)) == len(given) and set(ids) & set(given) == {"trace-42"}
