"""The official OpenAI client."""

import select
import socket

import openai
import pytest

from serving.chat import NO_ANSWER, Completion
from tests.serving.harness import ASK_KEY, PATIENCE, QUESTION, in_base64
from tests.test_images import PHOTO, encode


@pytest.fixture
def client(guarded, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    options = {"api_key": ASK_KEY, "max_retries": 0, "timeout": PATIENCE}
    with openai.OpenAI(base_url=f"{guarded.url}/v1", **options) as opened:
        yield opened


def showing(photo, question=QUESTION):
    url = photo if isinstance(photo, str) else f"data:image/jpeg;base64,{in_base64(photo)}"
    parts = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": url}}]
    return {"role": "user", "content": parts}


def test_a_conversation_is_about_its_latest_image(client, pipeline, sign):
    messages = [{"role": "system", "content": "Be brief."}]
    for message, answer in [
        (showing(sign.read_bytes()), pipeline.ask(sign, QUESTION).answer),
        ({"role": "user", "content": "Quán tên gì?"}, pipeline.ask(sign, "Quán tên gì?").answer),
        (showing(encode(PHOTO, "JPEG")), NO_ANSWER),
        ({"role": "user", "content": "Quán tên gì?"}, NO_ANSWER),
    ]:
        messages.append(message)
        reply = client.chat.completions.create(model="signqa", messages=messages, temperature=0)
        Completion.model_validate(reply.to_dict())
        assert reply.choices[0].message.content == answer
        messages.append(reply.choices[0].message)


def test_streaming(client, pipeline, sign):
    request = {"model": "signqa", "messages": [showing(sign.read_bytes())]}
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        reply = stream.get_final_completion()
    (choice,) = reply.choices
    assert choice.message.content == pipeline.ask(sign, QUESTION).answer
    assert choice.finish_reason == "stop" and reply.usage.total_tokens


def test_models_and_errors(client, sign):
    assert [model.id for model in client.models.list()] == ["signqa", "other"]
    assert client.models.retrieve("other").id == "other"
    with pytest.raises(openai.NotFoundError) as refusal:
        client.chat.completions.create(model="gpt", messages=[showing(sign.read_bytes())])
    assert refusal.value.code == "unknown_model" and refusal.value.request_id
    with pytest.raises(openai.BadRequestError, match="no user message has an image"):
        client.chat.completions.create(model="signqa", messages=[{"role": "user", "content": "?"}])
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_no_url_is_fetched_and_no_path_opened(client, sign):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        for url in (f"http://127.0.0.1:{bait.getsockname()[1]}/a.jpg", sign.as_uri(), str(sign)):
            with pytest.raises(openai.BadRequestError, match="not a path or URL"):
                client.chat.completions.create(model="signqa", messages=[showing(url)])
        assert select.select([bait], [], [], 0)[0] == []
