"""A proxy on loopback that answers as AWS does to credentials that reach only one prefix.

Only keys and listings below the prefix are allowed, a missing key gets 403, and a request that is
signed for another region is redirected. SeaweedFS, behind it, checks the signatures.
"""

import json
import socket
import subprocess
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class PrefixPolicy:
    """The policy in docs/storage.md, for `BUCKET/PREFIX`.

    It has a process of its own: pyarrow holds the GIL while it waits for requests in flight.
    """

    def __init__(self, upstream, prefix, log, region="us-east-1"):
        self.log, self.socket = log, socket.create_server(("127.0.0.1", 0), backlog=128)
        self.rules = {"upstream": upstream, "prefix": f"{prefix}/", "region": region}
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"

    def __enter__(self):
        command = [sys.executable, "-I", __file__, json.dumps(self.rules)]
        with self.socket, self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=self.socket, stdout=log)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def requests(self, kind):
        """The targets of those that were `outside` the prefix, or a `GET` or the like within it."""
        logged = map(json.loads, self.log.read_text().splitlines())
        return [target for each, target in logged if each == kind]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_request(self):
        rules, url, body = self.server.rules, urlsplit(self.path), self.read_body()
        bucket, _, key = unquote(url.path).lstrip("/").partition("/")
        listed = parse_qs(url.query).get("prefix", [""])[0] if self.command == "GET" else ""
        if f"/{rules['region']}/s3/" not in self.headers["Authorization"]:
            return self.answer(301, {"x-amz-bucket-region": rules["region"]}, b"")
        is_allowed = (target := f"{bucket}/{key or listed}").startswith(rules["prefix"])
        kind = (self.command if key else "LIST") if is_allowed else "outside"
        sys.stdout.write(json.dumps([kind, target]) + "\n")
        sys.stdout.flush()
        if not is_allowed:
            return self.answer(403, {}, DENIED)
        upstream = HTTPConnection(*rules["upstream"])
        upstream.request(self.command, self.path, body, dict(self.headers))
        with upstream.getresponse() as response:
            status, headers, content = response.status, dict(response.headers), response.read()
        upstream.close()
        if key and status == (400 if "x-amz-copy-source" in self.headers else 404):  # it is missing
            return self.answer(403, {}, DENIED)
        self.answer(status, headers, content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def read_body(self):
        """As it was sent, in chunks or not, since the signature covers that."""
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, size = b"", None
        while size != 0:
            size = int(line := self.rfile.readline(), 16)
            body += line + self.rfile.read(size + 2)
        return body

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket, server.rules = socket.socket(fileno=sys.stdin.fileno()), json.loads(sys.argv[1])
    server.serve_forever()
