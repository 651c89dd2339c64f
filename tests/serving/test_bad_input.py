"""Bad input gets a 4xx that names the cause, and leaves the store as it was."""

import http.client
import io
import json
import socket
import urllib.error
import urllib.request

import pytest
from PIL import Image

from featurestore.store import FeatureStore
from serving.protocol import MAX_HEAD_BYTES
from signqa.images import MAX_BYTES
from tests.serving.harness import PATIENCE, assert_refused, in_base64, reply_on

FORM = "multipart/form-data"


@pytest.fixture(autouse=True)
def _store_is_unchanged(server, stored_id):
    with FeatureStore(server.store) as store:
        before = store.stats()
        yield
        assert store.stats() == before


def test_bad_photos(server, sign):
    huge = io.BytesIO()
    Image.new("1", (10_000, 10_000)).save(huge, "PNG")
    for photo, *refusal in [
        (b"", 400, "bad_image", "empty"),
        (b"hello", 400, "bad_image", "not an image"),
        (str(sign).encode(), 400, "bad_image", "not an image"),
        (sign.read_bytes()[:5000], 400, "bad_image", "truncated"),
        (huge.getvalue(), 413, "image_too_large", "megapixels"),
    ]:
        assert_refused(server.http.post("/v1/images", content=photo), *refusal)
        assert_refused(server.http.post("/v1/images", files={"image": photo}), *refusal)
        assert_refused(server.ask(image=in_base64(photo)), *refusal)


@pytest.mark.parametrize(
    ("question", "cause"),
    [("", "empty"), (" \n", "empty"), ("a" * 1001, "longer")],
    ids=["empty", "blank", "long"],
)
def test_a_bad_question_stores_no_photo(server, new_photo, question, cause):
    assert_refused(server.ask(question, image=in_base64(new_photo())), 400, "bad_question", cause)
    form = {"data": {"question": question}, "files": {"image": new_photo()}}
    assert_refused(server.http.post("/v1/answer", **form), 400, "bad_question", cause)


def test_ids_are_never_paths(server, sign):
    for image_id in ("0" * 64, "", str(sign)):
        assert_refused(server.ask(image_id=image_id), 404, "unknown_image", "unknown image id")
    for method in ("GET", "DELETE"):
        reply = server.http.request(method, "/v1/images/export.py")  # in the server's folder
        assert_refused(reply, 404, "unknown_image", "unknown image id")
    assert_refused(server.ask(image=str(sign)), 400, "bad_image", "base64")


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/v1/answer", b"", "not JSON"),
        ("/v1/answer", b'{"question": "\xff"}', "not JSON"),
        ("/v1/answer", rb'{"question": "\ud800", "image_id": ""}', "not JSON"),
        pytest.param("/v1/answer", b"[" * 100_000, "not JSON", id="deep"),
        ("/v1/answer", b"[]", "JSON object"),
        ("/v1/answer", b'{"image_id": ""}', "question"),
        ("/v1/answer", b'{"question": "a", "image_id": 7}', "image_id"),
        ("/v1/answer", b'{"question": "a"}', "exactly one"),
        ("/v1/answer", b'{"question": "a", "image": "", "image_id": ""}', "exactly one"),
        ("/v1/answers", b'{"items": "a"}', "items"),
        pytest.param("/v1/answers", json.dumps({"items": [0] * 257}), "at most 256", id="many"),
    ],
)
def test_malformed_json(server, route, body, cause):
    assert_refused(server.http.post(route, content=body), 400, "bad_request", cause)


def test_malformed_forms(server, new_photo):
    photo = new_photo()
    for route, request, cause in [
        ("/v1/images", {"content": photo, "headers": {"Content-Type": FORM}}, "boundary"),
        (
            "/v1/images",
            {"content": photo, "headers": {"Content-Type": f"{FORM}; boundary=x"}},
            "does not parse",
        ),
        ("/v1/images", {"files": {"image": (None, "photo.jpg")}}, "no file"),
        ("/v1/images", {"files": {"a": photo, "b": photo}}, "Too many files"),
        ("/v1/answer", {"files": {"image": photo}}, "question"),
    ]:
        assert_refused(server.http.post(route, **request), 400, "bad_request", cause)


def test_a_form_that_is_cut_short(server, new_photo):
    head = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"Content-Type": f"{FORM}; boundary=x"}
    reply = server.http.post("/v1/images", content=head + new_photo(), headers=headers)
    assert_refused(reply, 400, "bad_request", "does not parse")


def test_unknown_routes_and_methods(server):
    assert_refused(server.http.get("/v2"), 404, "not_found", "/docs")
    assert_refused(server.http.get("/v1/answer"), 405, "method_not_allowed", "Not Allowed")


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_before_it_ends(server, chunked):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    header = {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(1 << 40)}
    connection.request("POST", "/v1/images", headers=header)
    if chunked:
        connection.send(b"%x\r\n" % (1 << 30) + bytes(MAX_BYTES + 1))
    reply = connection.getresponse()
    assert (reply.status, json.load(reply)["error"]["code"]) == (413, "body_too_large")
    connection.close()


def test_a_client_that_sends_everything_first_still_hears_the_refusal(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener.open(f"{server.url}/v1/images", bytes(MAX_BYTES + 1))


def test_headers_without_end(server):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert_refused(reply_on(connection), 400, "bad_request", "headers")


def test_a_json_bomb_is_refused_before_it_is_parsed(server):
    body = b'{"items": [%s[]]}' % (b"[]," * 1_000_000)
    assert_refused(server.http.post("/v1/answers", content=body), 413, "body_too_large", "values")


def test_bad_parameters(server, stored_id, new_photo):
    for query in ("", "?q=a&limit=0", "?q=a&limit=x"):
        assert_refused(server.http.get(f"/v1/search{query}"), 400, "bad_request")
    assert_refused(server.http.get("/v1/search?q=%20"), 400, "bad_question")
    for seconds in ("0", "-1", "nan", "soon"):
        reply = server.http.get("/v1/models", headers={"X-Request-Timeout": seconds})
        assert_refused(reply, 400, "bad_request", "X-Request-Timeout")
    reply = server.http.post("/v1/images?store=perhaps", content=new_photo())
    assert_refused(reply, 400, "bad_request", "store")
    reply = server.ask(image=in_base64(new_photo()), model="gpt")
    assert_refused(reply, 404, "unknown_model", "signqa")
    reply = server.http.post("/v1/caption", json={"image_id": stored_id})
    assert_refused(reply, 404, "unknown_model", "captioning")
