"""The server answers as the library does, alone and in batches."""

import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

from serving import schemas
from signqa.cached_reader import GROUP_PHOTOS
from tests.serving.harness import QUESTION, in_base64, wait_until

QUESTIONS = [QUESTION, "Quán tên gì?", "Địa chỉ ở đâu?", "quan ban mon gi", "Biển màu gì?"]


def expected(pipeline, sign, question):
    return pipeline.ask(sign, question).to_json() | {"cached": True}


def test_upload_get_and_delete(server, pipeline, new_photo):
    photo = new_photo()
    reply = server.http.post("/v1/images", content=photo).json()
    assert reply == pipeline.read(photo).to_json()
    assert reply["image_id"] == hashlib.sha256(photo).hexdigest()
    assert reply["lines"] and not reply["cached"]
    schemas.Image.model_validate(reply)

    route, again = f"/v1/images/{reply['image_id']}", reply | {"cached": True}
    assert server.http.post("/v1/images", files={"file": photo}).json() == again
    assert server.http.get(route).json() == again
    assert server.http.delete(route).status_code == 204
    assert server.http.get(route).status_code == server.http.delete(route).status_code == 404


def test_every_way_to_ask_agrees_with_python_and_the_command(
    server, pipeline, cli, sign, stored_id
):
    photo = sign.read_bytes()
    replies = [
        server.ask(image_id=stored_id),
        server.ask(image_id=stored_id.upper()),
        server.ask(image=in_base64(photo)),
        server.ask(image=base64.encodebytes(photo).decode()),
        server.ask(image=f"data:image/jpeg;base64,{in_base64(photo)}"),
        server.http.post("/v1/answer", data={"question": QUESTION}, files={"image": photo}),
        server.http.post(
            "/v1/answer", files={"question": (None, QUESTION), "image_id": (None, stored_id)}
        ),
    ]
    answer = expected(pipeline, sign, QUESTION)
    assert [reply.json() for reply in replies] == [answer] * len(replies)
    schemas.Answer.model_validate(answer)
    printed = json.loads(cli("ask", sign, QUESTION, "--json").stdout)
    assert printed.items() >= (answer | {"cached": False}).items()


def test_concurrent_requests_form_batches_and_keep_their_answers(server, pipeline, sign, stored_id):
    def batches():
        return server.metric("signqa_batch_size_count", stage="encode")

    before, questions = batches(), QUESTIONS * 32
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda q: server.ask(q, image_id=stored_id).json(), questions))
    assert replies == [expected(pipeline, sign, question) for question in QUESTIONS] * 32
    assert batches() - before < len(questions)


def test_a_bad_item_fails_alone(server, pipeline, sign, stored_id, new_photo):
    good = [{"question": question, "image_id": stored_id} for question in QUESTIONS]
    bad = [
        {"question": " ", "image_id": stored_id},
        {"question": QUESTION, "image_id": "0" * 64},
        {"question": QUESTION, "image": in_base64(new_photo()[:2000])},
        {"question": 7, "image_id": stored_id},
        None,
    ]
    new = {"question": QUESTION, "image": in_base64(new_photo())}
    before = server.metric("signqa_batch_size_count", stage="decode")
    reply = server.http.post("/v1/answers", json={"items": [*bad, *good, new]}).json()
    schemas.Answers.model_validate(reply)
    *answers, last = reply["answers"]
    codes = ["bad_question", "unknown_image", "bad_image", "bad_request", "bad_request"]
    assert [item["error"]["code"] for item in answers[: len(bad)]] == codes
    assert answers[len(bad) :] == [expected(pipeline, sign, question) for question in QUESTIONS]
    assert (last["answer"], last["cached"]) == (answers[len(bad)]["answer"], False)
    assert server.metric("signqa_batch_size_count", stage="decode") - before < len(good)


def test_simultaneous_requests_read_a_new_photo_once(server, new_photo):
    image = in_base64(new_photo())
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: server.ask(image=image).json(), range(8)))
    assert sorted(reply.pop("cached") for reply in replies) == [False] + [True] * 7
    assert replies == replies[:1] * 8


def test_a_stored_photo_does_not_queue_behind_new_ones(server, sign, stored_id, new_photo):
    def progress():
        return (
            server.metric("signqa_batch_size_count", stage="read"),
            server.metric("signqa_cache_misses_total"),
        )

    count = min(3 * GROUP_PHOTOS, schemas.MAX_ITEMS)
    items = [{"question": QUESTION, "image": in_base64(new_photo())} for _ in range(count)]
    batches, read = progress()
    with ThreadPoolExecutor(1) as pool:
        uploads = pool.submit(server.http.post, "/v1/answers", json={"items": items})
        wait_until(lambda: progress()[0] >= batches + 2)  # both threads are reading
        assert server.ask(image_id=stored_id).json()["cached"]
        assert server.ask(image=in_base64(sign.read_bytes())).json()["cached"]
        assert progress()[1] - read < count / 2
        assert not any(answer["cached"] for answer in uploads.result().json()["answers"])
    assert progress()[0] - batches < count
