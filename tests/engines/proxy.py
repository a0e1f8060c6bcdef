"""A proxy in front of a server, which notes requests and makes some go wrong."""

import contextlib
import http.client
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """What the proxy answers by itself, without asking the server."""

    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Proxy(ThreadingHTTPServer):
    request_queue_size, daemon_threads = 512, True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Forward)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.header_values = set()
        # Gives "lose request", "lose reply", "hold request", "busy", "ignore condition", a Reply or None
        # for a method and a path.
        self.fault = lambda method, path: None
        # Each request that was held, as a function that sends it on.
        self.held = []
        # Gives a Reply or None for a request's method, path, headers and body. It may change the headers.
        self.inspect = lambda method, path, headers, body: None
        # The bytes of the bodies of all replies.
        self.replied_bytes = 0

    @contextlib.contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        with self:
            yield self
            self.shutdown()


class Forward(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def forward(self):
        body, fault = (
            self.rfile.read(int(self.headers["Content-Length"] or 0)),
            self.server.fault(self.command, self.path),
        )
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.header_values.update(self.headers.values())
        request = (self.command, self.path, body, dict(self.headers))
        fault = fault or self.server.inspect(self.command, self.path, request[3], body)

        def send_on():
            with contextlib.closing(http.client.HTTPConnection(self.server.upstream, timeout=60)) as connection:
                connection.request(*request)
                response = connection.getresponse()
                return response.status, dict(response.getheaders()), response.read()

        status, headers, reply = 503, {}, b""
        if isinstance(fault, Reply):
            status, headers, reply = fault.status, fault.headers, fault.body
        elif fault == "hold request":
            self.server.held.append(send_on)
        elif fault not in ("lose request", "busy"):
            status, headers, reply = send_on()
        if fault in ("lose request", "lose reply", "hold request"):
            self.close_connection = True
            return
        if (fault, status) == ("ignore condition", 412):
            status, headers, reply = 200, {"ETag": '"0"'}, b""
        self.server.replied_bytes += len(reply)
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("transfer-encoding", "connection", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", headers.get("Content-Length", 0) if self.command == "HEAD" else len(reply))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *arguments):
        pass
