"""A mock of Unity Catalog, after its published API. No server of it is to be had for tests."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "dummy-token"


@contextlib.contextmanager
def json_server(answer):
    """The URL of a server for which `answer(request, path, query, body)` gives a status and JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            query = {key: values[0] for key, values in parse_qs(url.query).items()}
            status, reply = answer(self, unquote(url.path), query, json.loads(self.rfile.read(length) or "null"))
            body = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def unity(tables, vend=None):
    """A catalog `main` with a schema `sales` of `tables`. Each page of a list has one item, and the first has none."""

    def answer(request, path, query, body):
        path = path.removeprefix("/api/2.1/unity-catalog/")
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error_code": "UNAUTHENTICATED", "message": request.headers["Authorization"]}
        if path in ("schemas", "tables") and query["catalog_name"] == "main":
            items = [None, *({"name": name} for name in (tables if path == "tables" else ["sales"]))]
            page = int(query.get("page_token", 0))
            listed = {path: [items[page]]} if page else {}
            return 200, listed | {"next_page_token": str(page + 1) if page + 1 < len(items) else None}
        if (name := path.removeprefix("tables/main.sales.")) in tables:
            return 200, {"table_id": name, "table_type": "EXTERNAL", "data_source_format": "DELTA"} | tables[name]
        if path == "temporary-table-credentials" and vend and body["operation"] == "READ":
            return 200, vend(body["table_id"])
        return 404, {"error_code": "NOT_FOUND", "message": "not found"}

    return json_server(answer)
