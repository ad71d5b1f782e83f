"""A client's connection: cut off if it stalls, so that a crowd cannot take the process's file descriptors."""

import asyncio
import resource
import sys
import time
from http import HTTPStatus
from operator import attrgetter
from typing import Any, cast

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from treestill_service._platform.callers import Caller
from treestill_service._platform.metrics import CLIENTS_CUT_OFF

_SLOWEST_BYTES_PER_SECOND = 1024
_MOST_HEADER_BYTES = 128 * 1024
# Reading shows only when the kernel's large buffer has room again, so a slow reader looks stalled for longer.
_READER_PATIENCE = 10
# A file is costly to send again, and a link may drop out for a minute in the middle of one.
_UPLOADER_PATIENCE = 4
_WANTED_DESCRIPTORS = 16_384
_OWN_DESCRIPTORS = 128
_DESCRIPTORS_PER_UPLOAD = 3


def claim_descriptors() -> None:
    """Most systems start a process with 1,024, and allow it far more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _WANTED_DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def affordable_connections(wanted: int) -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    return min(wanted, max(soft - _OWN_DESCRIPTORS, soft // 2) // _DESCRIPTORS_PER_UPLOAD)


class Connection(HttpToolsProtocol):
    """Notes since when its client has kept it waiting. The server calls `check` on each, so a request sets no timer."""

    def __init__(self, *arguments: Any, patience: float, most_connections: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._patience, self._most_connections = patience, most_connections
        self._since = time.monotonic()
        self._in_headers = self._in_body = False
        self._header_bytes = self._unsent = 0
        self._caller = Caller()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._most_connections:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._caller.left_at = time.monotonic()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data:
            self._header_bytes += len(data)  # The parser's other events take it back.
            try:
                super().data_received(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._start_again_without_upgrade() + data[upgrade.args[0] :]
        if self._header_bytes > _MOST_HEADER_BYTES:
            self._cut_off(431, "headers_too_large", f"The headers are past the limit of {_MOST_HEADER_BYTES:,} bytes.")

    def _should_upgrade(self) -> bool:
        """Java's HttpClient and `curl --http2` offer HTTP/2, and the parser then skips the body. So hold it back."""
        return self._get_upgrade() is not None

    def handle_websocket_upgrade(self) -> None:
        """Only the error that Uvicorn is handling says where the headers ended."""
        raise cast(httptools.HttpParserUpgrade, sys.exception())

    def _start_again_without_upgrade(self) -> bytes:
        """Return the request's head, for a new parser."""
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return b"\r\n".join([line, *(b"%b: %b" % pair for pair in self.headers if pair[0] != b"upgrade"), b"", b""])

    def on_message_begin(self) -> None:
        super().on_message_begin()
        cast(dict[str, Any], self.scope)["caller"] = self._caller
        self._in_headers, self._since = True, time.monotonic()

    def on_headers_complete(self) -> None:
        self._in_headers, self._in_body, self._since, self._header_bytes = False, True, time.monotonic(), 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """Bytes buy time, but none in advance. So a trickle runs out of it, as silence does."""
        self._since = min(time.monotonic(), self._since + len(body) / _SLOWEST_BYTES_PER_SECOND)
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._header_bytes = False, 0
        super().on_message_complete()
        if not self.pipeline:  # A large body pauses reading, and only reading shows that the client has left.
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._since = time.monotonic()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._since = time.monotonic()
        super().resume_writing()

    def timeout_keep_alive_handler(self) -> None:
        """`check` does this, as any stray byte cancels Uvicorn's timer."""

    def check(self, now: float, unattended: float) -> None:
        """Cut the client off if it has run out of time. The `unattended` seconds were the server's own delay."""
        self._since = min(now, self._since + unattended)
        earlier, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if self._unsent != earlier or not self._is_kept_waiting():
            self._since = now
        elif self._unsent:
            if now - self._since > self._patience * _READER_PATIENCE:
                self._cut_off(408, "request_timeout", "The answer was not read.")
        elif self.cycle is not None and not (self._in_headers or self._in_body):
            if now - self._since > self.timeout_keep_alive:
                self.transport.close()
        elif now - self._since > self._patience * (_UPLOADER_PATIENCE if self._is_uploading() else 1):
            pace = f"Send the headers within {self._patience:g} seconds, and the body at 1 KB a second or more."
            self._cut_off(408, "request_timeout", f"The request arrived too slowly. {pace}")

    def _is_uploading(self) -> bool:
        return self._in_body and dict(self.headers).get(b"content-type", b"").lower().startswith(b"multipart/")

    def _is_kept_waiting(self) -> bool:
        """Whether the next move is the client's: to send, or to read."""
        if self.cycle is None or self.cycle.response_complete or self._unsent:
            return True
        return self._in_body and not (self.flow.read_paused or self.cycle.waiting_for_100_continue)

    def _make_room(self) -> None:
        """Drop whoever has kept the server waiting longest. That is the newcomer only if all the others are served."""
        waiting = filter(Connection._is_kept_waiting, cast(set[Connection], self.connections))
        detail = "The server has too many connections. Try again in a few seconds."
        slowest = min(waiting, key=attrgetter("_since"))
        slowest._cut_off(503, "too_many_connections", detail)  # noqa: SLF001

    def _cut_off(self, status: int, code: str, detail: str) -> None:
        cycle = self.cycle
        if self._in_body:
            is_owed_answer = not (cycle.response_started or self.pipeline)
        else:
            is_owed_answer = cycle is None or (self._in_headers and cycle.response_complete)
        if is_owed_answer and not self.transport.is_closing():
            self.transport.write(_answer(status, code, detail))
        if cycle is not None:
            cycle.disconnected = True
        CLIENTS_CUT_OFF.labels(code).inc()
        self.connections.discard(self)
        self.transport.abort()  # Closing would wait for a client that does not read.


def _answer(status: int, code: str, detail: str) -> bytes:
    title = HTTPStatus(status).phrase
    problem = {"type": "about:blank", "title": title, "status": status, "code": code, "detail": detail}
    body = orjson.dumps(problem | {"request_id": None})
    headers = ["content-type: application/problem+json", f"content-length: {len(body)}", "connection: close"]
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers.append("retry-after: 2")
    return "\r\n".join([f"HTTP/1.1 {status} {title}", *headers, "", ""]).encode() + body
