"""A stand-in for W&B's service on loopback, with as much of its API as the real client needs."""

import gzip
import json
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

PROJECT = {"id": "project", "name": "ssl-sweep", "entity": {"id": "entity", "name": "lab"}}
HISTORY, SUMMARY = "wandb-history.jsonl", "wandb-summary.json"


class WandbServer(ThreadingHTTPServer):
    """`state` is `up`, `silent`, or the HTTP status with which it refuses everything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.state, self.closed = "up", threading.Event()
        self.opened, self.deleted = set(), set()  # the ids of runs
        self.runs = defaultdict(lambda: SimpleNamespace(lines=defaultdict(dict), files={}))
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def lines(self, run, name):
        return [json.loads(line) for _, line in sorted(self.runs[run].lines[name].items())]

    def history(self, run):
        return self.lines(run, HISTORY)

    def summary(self, run):
        return [{}, *self.lines(run, SUMMARY)][-1]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        if self.server.state == "silent":
            self.server.closed.wait()
        elif self.server.state != "up":
            self.answer(self.server.state, {"errors": [{"message": "refused"}]})
        elif self.path.endswith("/graphql"):
            self.answer(*self.graphql(**json.loads(body)))
        elif self.path.endswith("/file_stream"):
            self.answer(*self.stream(self.path.split("/")[-2], json.loads(body)))
        elif self.path.startswith("/upload/"):
            run, _, name = self.path.removeprefix("/upload/").partition("/")
            self.server.runs[run].files[name] = body
            self.answer(200, {})
        else:
            self.answer(404, {})

    do_GET = do_PUT = do_POST

    def answer(self, status, content):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", len(text := json.dumps(content).encode()))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *_):
        pass

    def stream(self, run, request):
        if run in self.server.deleted:
            return 404, {"error": f"run lab/ssl-sweep/{run} not found while streaming file"}
        for name, chunk in request.get("files", {}).items():
            self.server.runs[run].lines[name].update(enumerate(chunk["content"], chunk["offset"]))
        return 200, {"exitcode": None, "limits": {}}

    def graphql(self, query, variables=None, **_):
        name = (variables or {}).get("name")
        if "upsertBucket" in query:
            if name in self.server.deleted:
                text = f"run {name} was previously created and deleted; try a new run name"
                return 409, {"errors": [{"message": text, "path": ["upsertBucket"]}], "data": None}
            self.server.opened.add(name)
            bucket = {"id": name, "name": name, "project": PROJECT, "historyLineCount": 0}
            return 200, {"data": {"upsertBucket": {"bucket": bucket}}}
        if "createRunFiles" in query:
            place = f"{self.server.address}/upload/{variables['run']}"
            files = [{"name": x, "uploadUrl": f"{place}/{x}"} for x in variables["files"]]
            created = {"runID": variables["run"], "uploadHeaders": [], "files": files}
            return 200, {"data": {"createRunFiles": created}}
        if "RunResumeStatus" in query:
            return 200, {"data": {"model": PROJECT | {"bucket": self.resumed(name)}}}
        viewer = {"id": "user", "entity": "lab", "username": "lab", "teams": {"edges": []}}
        return 200, {"data": {"viewer": viewer, "serverInfo": {"features": []}}}

    def resumed(self, run):
        if run in self.server.deleted or not (history := self.server.history(run)):
            return None
        return {
            "id": run,
            "name": run,
            "historyLineCount": len(history),
            "historyTail": json.dumps([json.dumps(history[-1])]),
            "summaryMetrics": json.dumps(self.server.summary(run)),
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
        }
