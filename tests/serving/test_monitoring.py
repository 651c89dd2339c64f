"""Probes, metrics and the API's description."""

import re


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
            *(
                server.metric("signqa_batch_size_sum", stage=s)
                for s in ("read", "encode", "decode")
            ),
        ]

    before = counts()
    for image_id in (stored_id, stored_id, "0" * 64):
        server.ask(image_id=image_id)
    server.http.post("/v1/images", content=new_photo())
    assert [a - b for a, b in zip(counts(), before, strict=True)] == [2, 1, 3, 2, 1, 1, 2, 2]


def test_metrics_have_our_prefix_and_no_text_from_requests(server, stored_id):
    server.http.get(f"/v1/images/{stored_id}")
    server.http.request("PROPFIND", "/somewhere")
    text = server.http.get("/metrics").text
    assert all(line.startswith(("#", "signqa_")) for line in text.splitlines())
    assert not re.search(f"{stored_id}|PROPFIND|somewhere", text)


def test_the_api_is_described(server):
    assert server.http.get("/docs").status_code == 200
    reply = server.http.get("/openapi.json")
    described = reply.json()
    for route in ("/v1/images", "/v1/answer", "/v1/answers"):
        assert described["paths"][route]["post"]["requestBody"]["content"]
    known = {f"#/components/schemas/{name}" for name in described["components"]["schemas"]}
    assert set(re.findall(r'"\$ref":\s*"([^"]+)"', reply.text)) <= known
