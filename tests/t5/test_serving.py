"""A T5 answerer behind the real server."""

from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI

from serving.chat import NO_ANSWER
from signqa import Pipeline
from tests.serving.harness import as_served, in_base64
from tests.t5.copier import COPY, ITS_NAME, NAME, NOTHING, WORDS


def streamed(server, sign, question):
    image = {"url": f"data:image/jpeg;base64,{in_base64(sign.read_bytes())}"}
    content = [{"type": "image_url", "image_url": image}, {"type": "text", "text": question}]
    client = OpenAI(base_url=f"{server.url}/v1", api_key="none", http_client=server.http)
    messages = [{"role": "user", "content": content}]
    *chunks, last = client.chat.completions.create(model="signqa", messages=messages, stream=True)
    return [chunk.choices[0].delta.content for chunk in chunks], last


def test_words_stream_through_the_openai_route(server, sign):
    pieces, last = streamed(server, sign, NAME)
    assert pieces == ["phở", " bò", " hoàng", " gia"]
    assert (last.choices[0].finish_reason, last.signqa["answer"]) == ("stop", ITS_NAME)
    assert [line["text"] for line in last.signqa["evidence"]] == ["PHỞ BÒ", "HOÀNG GIA"]


def test_an_empty_answer_streams_as_no_answer(server, sign):
    pieces, last = streamed(server, sign, NOTHING)
    assert (pieces, last.signqa["answer"]) == ([NO_ANSWER], None)


def test_questions_at_once_get_the_answers_that_they_get_alone(
    server, sign, copier_bundle, tmp_path
):
    questions = [NAME, NOTHING, *(" ".join([COPY, *WORDS[n : 2 * n]]) for n in range(10))]
    with Pipeline(tmp_path, answerer=copier_bundle) as pipeline:
        wanted = [as_served(pipeline.ask(sign, question)) for question in questions]
    image_id = server.http.post("/v1/images", content=sign.read_bytes()).json()["image_id"]
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = pool.map(lambda question: server.ask(question, image_id=image_id), questions)
    assert [reply.json() for reply in replies] == wanted
    items = [{"question": question, "image_id": image_id} for question in questions]
    assert server.http.post("/v1/answers", json={"items": items}).json()["answers"] == wanted
    for stage in "encode", "decode":
        assert server.metric("signqa_stage_seconds_count", stage=stage) > 0
