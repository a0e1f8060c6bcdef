"""A proxy in front of the S3 server, which notes requests and makes some go wrong."""

import contextlib
import http.client
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Forward)
        self.upstream, self.requests = upstream, []
        # Gives "lose request", "lose reply", "busy", "ignore condition" or None for a method and a path.
        self.fault = lambda method, path: None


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
        status, headers, reply = 503, {"Content-Length": "0"}, b""
        if fault not in ("lose request", "busy"):
            with contextlib.closing(http.client.HTTPConnection(self.server.upstream, timeout=60)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                status, headers, reply = response.status, dict(response.getheaders()), response.read()
        if fault in ("lose request", "lose reply"):
            self.close_connection = True
            return
        if (fault, status) == ("ignore condition", 412):
            status, headers, reply = 200, {"ETag": '"0"'}, b""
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
