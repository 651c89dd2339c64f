"""An OpenAI-compatible endpoint on loopback that says what a test tells it to."""

import base64
import io
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from PIL import Image

from signqa.agents import prompts

FAILED = "[Answer Failed] chữ quá nhỏ"
PATIENCE = 60  # seconds; only a fault runs into it
_ROLES = {
    prompts.FIRST_ATTEMPT: "attempt",
    prompts.ZERO_SHOT: "zero-shot",
    prompts.PARSE: "parse",
    prompts.DESCRIBE: "describe",
    prompts.REATTEMPT: "reattempt",
    **dict.fromkeys(prompts.GRADERS, "grade"),
}


@dataclass
class Raw:
    """A reply other than a plain completion. Status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(content, finish="stop"):
    message = {"role": "assistant", "content": content}
    return Raw(200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]})


class Call:
    def __init__(self, path, headers, body):
        self.time, self.path, self.headers, self.body = monotonic(), path, headers, body
        self.told, shown = (message["content"] for message in body["messages"])
        self.role = next(role for start, role in _ROLES.items() if self.told.startswith(start))
        self.text = shown if isinstance(shown, str) else shown[1]["text"]
        self.data, self.file = json.loads(self.text), None
        if not isinstance(shown, str):
            self.file = base64.b64decode(shown[0]["image_url"]["url"].partition(",")[2])

    @property
    def image(self):
        return Image.open(io.BytesIO(self.file))

    @property
    def agent(self):
        own = prompts.GRADERS if self.role == "grade" else prompts.VIEWPOINTS
        return next(number for number, end in enumerate(own) if self.told.endswith(end))


def each(*replies):
    """A reply for each agent or grader."""
    return lambda call: replies[call.agent]


def in_turn(*replies):
    waiting = list(replies)
    return lambda _: waiting.pop(0)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(call := Call(self.path, self.headers, body))
        reply = self.server.script[call.role]
        reply = reply(call) if callable(reply) else reply
        reply = reply if isinstance(reply, Raw) else completion(reply)
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        with suppress(ConnectionError):
            if reply.status:
                self.send_response(reply.status)
                for header in (headers | reply.headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

    def log_message(self, *_):
        pass


class Scripted(ThreadingHTTPServer):
    """`script` has, for each role, a reply or a function from the `Call` to one."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.calls, self.released = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def hang(self, _):
        self.released.wait(PATIENCE)
        return "[Answer] muộn"

    def made(self, role):
        return [call for call in self.calls if call.role == role]

    @property
    def roles(self):
        return [call.role for call in self.calls]

    def config(self, path, *lines):
        head = f'base_url = "{self.url}"', 'model = "scripted"'
        path.write_text("\n".join([*head, *lines]), "utf-8")
        return path
