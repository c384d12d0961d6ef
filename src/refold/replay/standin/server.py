"""Serve a transport on a loopback port, for clients that run in another process."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx2


@contextmanager
def serve(transport: httpx2.BaseTransport) -> Iterator[str]:
    with _Server(transport) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True)
        thread.start()
        try:
            yield server.url
        finally:
            server.shutdown()
            thread.join()
            for connection in list(server.connections):  # or kept-alive clients would still be answered
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, transport: httpx2.BaseTransport):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.transport = transport
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            # The client left, or the script broke its stream: either way the connection just ends.
            with suppress(ConnectionError, httpx2.TransportError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _relay(self) -> None:
        request = httpx2.Request(
            self.command, self.server.url + self.path, headers=self.headers.items(), content=self._read_body()
        )
        with closing(self.server.transport.handle_request(request)) as response:
            self.send_response(response.status_code)
            for name, value in response.headers.multi_items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            chunked = "content-length" not in response.headers
            if chunked:
                self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            if self.command != "HEAD":
                self._write_body(response, chunked)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _relay

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _write_body(self, response: httpx2.Response, chunked: bool) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream), "a served script needs a sync stream"
        for chunk in filter(None, response.stream):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Keep quiet: the stand-in's `calls` are the log."""
