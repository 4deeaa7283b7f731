"""FHIR servers on loopback, for tests and benchmarks: a small one whose replies can be spoiled, and sekmet."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2

from fhirqa.records.demo import demo_resources


@dataclass
class Request:
    path: str  # below the base
    query: dict
    headers: object
    method: str


def _subject(resource):
    return (resource.get("subject") or resource.get("patient") or {}).get("reference", "").rpartition("/")[2]


def _has_code(node, tokens):
    codes = {token.rpartition("|")[2] for token in tokens.split(",")}
    concepts = node if isinstance(node, list) else [node or {}]
    return any(coding.get("code") in codes for concept in concepts for coding in concept.get("coding", []))


_SEARCHES = {
    "patient": lambda one, value: _subject(one) == value,
    "identifier": lambda one, value: any(own.get("value") == value for own in one.get("identifier", [])),
    "name": lambda one, value: value.lower() in json.dumps(one.get("name")).lower(),
    "category": lambda one, value: _has_code(one.get("category"), value),
    "code": lambda one, value: _has_code(one.get("code"), value),
    "intent": lambda one, value: one.get("intent") in value.split(","),
    "status": lambda one, value: one.get("status") in value.split(","),
    "lifecycle-status": lambda one, value: one.get("lifecycleStatus") in value.split(","),
    "clinical-status": lambda one, value: _has_code(one.get("clinicalStatus"), value),
}


class Loopback:
    """`spoil(request, body)` may change the body, or return another reply as (status, body[, headers])."""

    def __init__(self, resources, page_size=5, version="4.0.1"):
        self.by_type = defaultdict(dict)
        for resource in resources:
            self.by_type[resource["resourceType"]][resource["id"]] = resource
        self.page_size, self.version, self.requests, self.ignored = page_size, version, [], set()
        self.spoil = lambda request, body: None
        reply = self._reply

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, headers = (*reply(self.path, self.headers, self.command), {})[:3]
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for header in (
                    {"Content-Type": "application/fhir+json", "Content-Length": len(content)} | headers
                ).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

            do_DELETE = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/fhir"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _reply(self, target, headers, method):
        parts = urlsplit(target)
        request = Request(parts.path.removeprefix("/fhir/"), dict(parse_qsl(parts.query)), headers, method)
        self.requests.append(request)
        kind, _, own_id = request.path.partition("/")
        if kind == "metadata":
            body = {"resourceType": "CapabilityStatement", "fhirVersion": self.version}
        else:
            body = self.by_type[kind].get(own_id) if own_id else self._page(kind, request.query)
        return self.spoil(request, body) or ((200, body) if body else (404, {}))

    def _page(self, kind, query):
        tests = [(test, query[name]) for name, test in _SEARCHES.items() if name in query.keys() - self.ignored]
        found = [one for one in self.by_type[kind].values() if all(test(one, value) for test, value in tests)]
        end = int(query.get("from", 0)) + self.page_size
        following = {"relation": "next", "url": f"{self.url}/{kind}?{urlencode(query | {'from': end})}"}
        entries = [{"resource": one} for one in found[end - self.page_size : end]]
        return {
            "resourceType": "Bundle",
            "total": len(found),
            "entry": entries,
            "link": [following] * (end < len(found)),
        }


@contextmanager
def sekmet(folder, **settings):
    """Yields its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/fhir"
    defaults = {
        "base_url": url,
        "simulator": {"enabled": False},
        "validation": {"inbound": "off"},
        "log_inbound": False,
    }
    Path(folder, "settings.yaml").write_text(json.dumps(defaults | settings))
    command = [Path(sys.executable).with_name("sekmet"), "serve", "--config", "settings.yaml"]
    with Path(folder, "log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], cwd=folder, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                httpx2.get(f"{url}/metadata", timeout=60)
                break
            except httpx2.ConnectError:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(Path(folder, "log").read_text()) from None
                time.sleep(0.1)
        yield url
    finally:
        process.terminate()
        process.wait()


def put(url, resources, token=""):
    """Stores resources under their own ids."""
    entries = [
        {"resource": one, "request": {"method": "PUT", "url": f"{one['resourceType']}/{one['id']}"}}
        for one in resources
    ]
    bundle = {"resourceType": "Bundle", "type": "transaction", "entry": entries}
    reply = httpx2.post(url, json=bundle, headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=600)
    if not reply.is_success:
        raise RuntimeError(reply.text)


if __name__ == "__main__":
    put(sys.argv[1], demo_resources())
