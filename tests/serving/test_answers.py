"""The server answers as the library does, alone and in batches."""

import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from featurestore.batch import Batch
from featurestore.records import VIT, Source
from featurestore.store import FeatureStore
from serving import schemas
from serving.models import READ_BATCH
from tests.serving.harness import CORPUS_NAME, QUESTION, as_served, in_base64, wait_until

QUESTIONS = [QUESTION, "Quán tên gì?", "Địa chỉ ở đâu?", "quan ban mon gi", "Biển màu gì?"]


def expected(pipeline, sign, question):
    return as_served(pipeline.ask(sign, question))


def test_upload_get_and_delete(server, pipeline, new_photo):
    photo = new_photo()
    reply = server.http.post("/v1/images", content=photo).json()
    assert reply == as_served(pipeline.read(photo), cached=False)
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
    assert (printed | {"cached": True, "stored": True}).items() >= answer.items()


def test_concurrent_requests_form_batches_and_keep_their_answers(server, pipeline, sign, stored_id):
    def batches():
        return server.metric("signqa_batch_size_count", stage="answer")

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
    before = server.metric("signqa_batch_size_count", stage="answer")
    reply = server.http.post("/v1/answers", json={"items": [*bad, *good, new]}).json()
    schemas.Answers.model_validate(reply)
    *answers, last = reply["answers"]
    codes = ["bad_question", "unknown_image", "bad_image", "bad_request", "bad_request"]
    assert [item["error"]["code"] for item in answers[: len(bad)]] == codes
    assert answers[len(bad) :] == [expected(pipeline, sign, question) for question in QUESTIONS]
    assert (last["answer"], last["cached"]) == (answers[len(bad)]["answer"], False)
    assert server.metric("signqa_batch_size_count", stage="answer") - before < len(good)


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

    count = min(6 * READ_BATCH, schemas.MAX_ITEMS)
    items = [{"question": QUESTION, "image": in_base64(new_photo())} for _ in range(count)]
    batches, read = progress()
    with ThreadPoolExecutor(1) as pool:
        uploads = pool.submit(server.http.post, "/v1/answers", json={"items": items})
        wait_until(lambda: progress()[0] >= batches + 1)
        assert server.ask(image_id=stored_id).json()["cached"]
        assert server.ask(image=in_base64(sign.read_bytes())).json()["cached"]
        assert progress()[1] - read < count / 2
        assert not any(answer["cached"] for answer in uploads.result().json()["answers"])
    assert progress()[0] - batches < count


def test_a_full_batch_is_answered(server, pipeline, sign, stored_id):
    questions = (QUESTIONS * schemas.MAX_ITEMS)[: schemas.MAX_ITEMS]
    items = [{"question": question, "image_id": stored_id} for question in questions]
    answers = server.http.post("/v1/answers", json={"items": items}).json()["answers"]
    known = {question: expected(pipeline, sign, question) for question in QUESTIONS}
    assert answers == [known[question] for question in questions]


def test_an_offer_of_http2_is_passed_over(server, sign, stored_id):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    for _ in range(2):
        reply = server.http.post("/v1/images", content=sign.read_bytes(), headers=offer)
        assert reply.json()["image_id"] == stored_id


def test_an_answer_can_bring_all_the_text(server, pipeline, sign, stored_id):
    reply = server.ask(image_id=stored_id, lines=True).json()
    assert reply == expected(pipeline, sign, QUESTION) | as_served(pipeline.read(sign))
    schemas.Answer.model_validate(reply)


def test_model_chooses_the_answerer(guarded, pipeline, other_answerer, sign):
    models = {"signqa": pipeline, "other": pipeline.with_answerer(other_answerer)}
    own, other = (expected(model, sign, QUESTION) for model in models.values())
    assert own != other
    assert guarded.ask(image_id=CORPUS_NAME).json() == own
    assert guarded.ask(image_id=CORPUS_NAME, model="other").json() == other
    query = {"question": QUESTION, "image_id": CORPUS_NAME}
    batch = {"model": "other", "items": [query, query | {"model": "signqa"}] * 4}
    assert guarded.http.post("/v1/answers", json=batch).json()["answers"] == [other, own] * 4
    listed = {m["id"]: m["fingerprint"] for m in guarded.http.get("/v1/models").json()["data"]}
    assert listed == {name: model.answerer.fingerprint for name, model in models.items()}


def test_a_corpus_photo_is_found_by_name_and_by_its_text(guarded, pipeline, sign):
    photo = as_served(pipeline.read(sign))
    assert guarded.http.get(f"/v1/images/{CORPUS_NAME}").json() == photo
    for text in ("Nguyễn Huệ", "nguyen hue"):
        reply = guarded.http.get("/v1/search", params={"q": text}).json()
        (hit,) = schemas.Hits.model_validate(reply).results
        assert (hit.image_id, hit.names) == (photo["image_id"], [CORPUS_NAME])
    assert guarded.http.get("/v1/search?q=karaoke").json() == {"results": []}


def test_a_photo_with_no_text_is_deleted_by_name(server):
    image_id, batch = "ab" * 32, Batch()
    batch.add_arrays(image_id, "cd" * 32, {"patches": np.zeros((2, 2), np.float32)}, VIT)
    batch.add_source(image_id, Source("unread.jpg", "/corpus/unread.jpg", ""))
    with FeatureStore(server.store) as store:
        store.commit(batch)
        assert server.http.delete("/v1/images/unread.jpg").status_code == 204
        assert store.newest(image_id, VIT) is None


def test_an_upload_is_found_by_search_until_it_is_deleted(server, new_photo):
    def found():
        reply = server.http.get("/v1/search", params={"q": "nguyen hue", "limit": 1000})
        return [hit["image_id"] for hit in reply.json()["results"]]

    image_id = server.http.post("/v1/images", content=new_photo()).json()["image_id"]
    assert image_id in found()
    server.http.delete(f"/v1/images/{image_id}")
    assert image_id not in found()
