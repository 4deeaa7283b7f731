"""Fetching the encoder, from a stand-in for the hub."""

import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER, load_encoder

FILES = "tokenizer.json", "onnx/model_quantized.onnx"
QUESTION = "Does she have sarcoidosis?"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(f"{self.requestline}\n{self.headers}")
        content = self.server.files.get(self.path.partition("/resolve/")[2].partition("/")[2], b"")
        self.send_response(200 if content else 404)
        headers = {"X-Repo-Commit": "a" * 40, "ETag": sha256(content).hexdigest(), "Content-Length": len(content)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[: len(content) // 2])
        if self.server.victim:
            self.server.victim.kill()
        else:
            self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    load_encoder().encode(["asthma"])  # puts the real files in the cache
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {
            one: Path(hf_hub_download(DEFAULT_ENCODER, one, local_files_only=True)).read_bytes() for one in FILES
        }
        server.requests, server.victim = [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(hub, tmp_path):
    def start(question=QUESTION, **variables):
        own = {name: value for name, value in os.environ.items() if not name.upper().startswith(("HF_", "HUGGING"))}
        own |= {"HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        own |= {"no_proxy": "127.0.0.1"} | variables
        command = [sys.executable, "-m", "fhirqa", "ask", question]
        return subprocess.Popen(command, env=own, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def outcome(process):
    printed = process.communicate(timeout=120)[0]
    assert "Traceback" not in printed
    return process.returncode, printed


def test_a_killed_download_is_made_good_and_then_nothing_is_asked(hub, ask):
    hub.victim = ask()
    assert outcome(hub.victim)[0] == -9
    hub.victim = None
    for status, printed in map(outcome, [ask(HF_TOKEN="hf_private"), ask()]):
        assert (status, "No record of active sarcoidosis" in printed) == (0, True)
    assert not [one for one in hub.requests if "sarcoidosis" in one or "hf_private" in one]
    hub.requests.clear()
    assert (outcome(ask())[0], hub.requests) == (0, [])


def test_with_no_network_the_message_says_how_to_fetch_it(hub, ask):
    status, printed = outcome(ask(HF_HUB_OFFLINE="1"))
    assert (status, f"hf download {DEFAULT_ENCODER}" in printed, hub.requests) == (1, True, [])


def test_a_batch_tries_a_failing_hub_once(hub, ask, tmp_path):
    hub.files.clear()
    (batch := tmp_path / "batch.jsonl").write_text(f'{{"question": "{QUESTION}"}}\n' * 3)
    printed = outcome(ask(f"--batch={batch}"))[1]
    failed = [line for line in printed.splitlines() if line.startswith("Line") and "could not be downloaded" in line]
    assert (len(failed), sum("/resolve/" in one for one in hub.requests)) == (3, 1)


def test_with_nowhere_to_save_it(ask, tmp_path):
    (tmp_path / "hf").write_text("a file")
    status, printed = outcome(ask())
    assert (status, "set HF_HOME" in printed) == (1, True)
