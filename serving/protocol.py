"""uvicorn's fast HTTP parser, with two gaps closed."""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from serving.errors import BadRequest, describe, in_json

MAX_HEAD_BYTES = 128 << 10
_UPGRADE = re.compile(rb"\r\nupgrade: *h2c(?=\r\n)", re.IGNORECASE)
_REFUSAL = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%s"
)


class Protocol(HttpToolsProtocol):
    """The parser keeps headers of any size, and drops the body of a request that offers HTTP/2."""

    _head_bytes = 0  # all that came since the last byte of a body, so trailers count too
    _in_body = False

    def data_received(self, data: bytes) -> None:
        # Java's client makes that offer by default.
        if not self._in_body and (offer := _UPGRADE.search(data, 0, data.find(b"\r\n\r\n") + 2)):
            data = data[: offer.start()] + data[offer.end() :]
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are larger than {MAX_HEAD_BYTES >> 10} KiB")

    def on_headers_complete(self) -> None:
        self._in_body = True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._in_body = 0, False
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        body = in_json(describe(BadRequest(msg))[1])
        self.transport.write(_REFUSAL % (len(body), body))
        self.transport.close()
