"""A mock of Alibaba's OSS and Tencent's COS, from their published descriptions of the requests that a lake makes."""

import hashlib
import threading
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import parse_qs, unquote, urlsplit

from buckets import s3_error
from proxy import Reply


class Vendor:
    def __init__(self, name, key_id):
        self.guard, self.key_id = f"x-{name}-forbid-overwrite", key_id
        # In a bucket that has had versioning, the header has no effect.
        self.is_versioned = False
        self.knows_second_listing = True
        self.objects, self.times, self.lock = {}, {}, threading.Lock()

    def __call__(self, method, path, headers, body):
        headers, url = {name.lower(): value for name, value in headers.items()}, urlsplit(path)
        key, signature = unquote(url.path).removeprefix("/bucket").lstrip("/"), headers.get("authorization", "")
        if f"Credential={self.key_id}/" not in signature or (self.guard in headers and self.guard not in signature):
            return s3_error(403, "AccessDenied")
        if "if-none-match" in headers and method == "PUT":
            return s3_error(501, "NotImplemented")
        with self.lock:
            if method == "PUT":
                if headers.get(self.guard) == "true" and key in self.objects and not self.is_versioned:
                    return s3_error(409, "FileAlreadyExists")
                self.objects[key], self.times[key] = body, datetime.now(UTC)
                return Reply(200, headers={"ETag": self.tag(key)})
            if method == "DELETE":
                self.objects.pop(key, None)
                return Reply(204)
            if method == "POST":
                return s3_error(501, "NotImplemented")
            return self.read(method, key, headers) if key else self.list(parse_qs(url.query))

    def tag(self, key):
        return f'"{hashlib.md5(self.objects[key]).hexdigest().upper()}"'

    def read(self, method, key, headers):
        if key not in self.objects:
            return s3_error(404, "NoSuchKey") if method == "GET" else Reply(404)
        contents = self.objects[key]
        about = {
            "ETag": self.tag(key),
            "Last-Modified": format_datetime(self.times[key], usegmt=True),
            "Content-Length": len(contents),
        }
        if method == "HEAD" or "range" not in headers:
            return Reply(200, contents if method == "GET" else b"", about)
        first, last = map(int, headers["range"].removeprefix("bytes=").split("-"))
        return Reply(
            206, contents[first : last + 1], about | {"Content-Range": f"bytes {first}-{last}/{len(contents)}"}
        )

    def list(self, query):
        [prefix], [after] = query.get("prefix", [""]), query.get("start-after", [""])
        keys = sorted(key for key in self.objects if key.startswith(prefix))
        is_cut = not self.knows_second_listing and len(keys) > 3
        keys = [key for key in keys if key > after] if self.knows_second_listing else keys[:3]
        folders = {key[: key.index("/", len(prefix)) + 1] for key in keys if "/" in key[len(prefix) :]}
        folders = folders if "delimiter" in query else set()
        parts = [f"<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>" for folder in sorted(folders)]
        parts += [
            f"<Contents><Key>{key}</Key><LastModified>{self.times[key]:%Y-%m-%dT%H:%M:%S}.000Z</LastModified>"
            f"<ETag>{self.tag(key)}</ETag><Size>{len(self.objects[key])}</Size></Contents>"
            for key in keys
            if not key.startswith(tuple(folders))
        ]
        return Reply(
            200,
            f"<ListBucketResult><IsTruncated>{str(is_cut).lower()}</IsTruncated>{''.join(parts)}</ListBucketResult>".encode(),
        )
