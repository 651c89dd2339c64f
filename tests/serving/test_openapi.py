"""The API's description, and the server against it."""

import re

import hypothesis
import schemathesis
from schemathesis.checks import (
    content_type_conformance,
    not_a_server_error,
    response_schema_conformance,
)

from tests.serving.harness import PATIENCE


def test_every_body_is_described_with_an_example(server):
    reply = server.http.get("/openapi.json")
    described = reply.json()
    known = described["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(\w+)"', reply.text)) <= known.keys()
    for route in ("/v1/answer", "/v1/answers", "/v1/caption", "/v1/chat/completions"):
        body = described["paths"][route]["post"]["requestBody"]["content"]["application/json"]
        assert known[body["schema"]["$ref"].rpartition("/")[2]]["examples"]


def test_the_docs_page_loads_only_our_own_files(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert links and all(link.startswith("/docs/") for link in links)
    assert {server.http.get(link).status_code for link in links} == {200}


def test_generated_requests_get_described_replies_and_no_500(server, stored_id, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    statuses = set()

    @hypothesis.settings(max_examples=15, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(data=hypothesis.strategies.data())
    def attempt(operation, mode, data):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        if isinstance(case.body, dict) and isinstance(case.body.get("image_id"), str):
            case.body["image_id"] = stored_id  # so that odd questions reach the model
        statuses.add(case.call_and_validate(checks=checks, timeout=PATIENCE).status_code)

    for operation in (result.ok() for result in schema.get_all_operations()):
        attempt(operation, schemathesis.GenerationMode.POSITIVE)
        if len(operation.body) or len(operation.query):
            attempt(operation, schemathesis.GenerationMode.NEGATIVE)
    assert {200, 400, 404} <= statuses
