"""The protocol against a real server. It runs if LLAMA_MODEL and LLAMA_MMPROJ name GGUF files."""

import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from signqa.errors import EndpointFailure
from tests.serving.harness import free_port, wait_until

KEY = "llama-4f7c2a9e"


@pytest.fixture(scope="module")
def llama_url(program):
    if not (os.environ.get("LLAMA_MODEL") and os.environ.get("LLAMA_MMPROJ")):
        pytest.skip("LLAMA_MODEL and LLAMA_MMPROJ are not set")
    port, files = free_port(), ["-m", os.environ["LLAMA_MODEL"], "-mm", os.environ["LLAMA_MMPROJ"]]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} -c 4096 -np 1 -t 1 --no-warmup"

    def ready():
        assert server.poll() is None, "llama-server has stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with subprocess.Popen([program("llama-server"), *files, *options.split()]) as server:
        try:
            wait_until(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture
def ask_llama(llama_url, endpoint, remote, photo, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", KEY)
    endpoint.url = llama_url
    usual = "agents = 1", "trace = true", "max_side = 384", "timeout = 900", "deadline = 1800"
    return lambda *lines: remote(*usual, *lines).submit((photo, "Biển ghi gì?")).result()


def test_the_model_s_own_words_come_back(ask_llama):
    free_text = """parameters = {temperature = 0, grammar = 'root ::= "[Answer] " [^\\n]{3,30}'}"""
    found = ask_llama('api_key_env = "LLAMA_KEY"', 'mode = "zero-shot"', free_text)
    assert found.answer and found.answer in found.details["trace"][0]["reply"]


def test_every_kind_of_call_is_taken(ask_llama):
    """The grammar leaves the model nothing to write but a failure."""
    failing = """parameters = {grammar = 'root ::= "[Answer Failed]"'}"""
    found = ask_llama('api_key_env = "LLAMA_KEY"', failing)
    replied = [step["step"] for step in found.details["trace"] if step.get("reply")]
    assert (found.answer, replied) == (None, ["attempt", "parse", "describe", "reattempt"])


def test_a_missing_key_is_named(ask_llama):
    with pytest.raises(EndpointFailure, match="401: check the key"):
        ask_llama()
