"""Installs from a git URL, and uses the package as a new user would: with no extras and the newest libraries."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

ROOT = Path(__file__).resolve().parents[1]
QUESTION = "What was her highest A1c in the past 2 years?"


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
    return result.stderr if status else result.stdout


def files_of(folder):
    return {one.relative_to(folder) for one in (folder / "fhirqa").rglob("*") if one.is_file()}


def install():
    # A repository of the working files, as the checkout's own lacks what is not yet committed.
    shutil.copytree(ROOT / "fhirqa", "source/fhirqa", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    wanted = files_of(Path("source"))
    git = ("git", "-C", "source", "-c", "user.name=check", "-c", "user.email=check@example.org")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "--message", "check")):
        run(*git, *arguments)
    venv.create("env", with_pip=True)
    run("env/bin/pip", "install", "--no-compile", f"git+{Path('source').resolve().as_uri()}")
    missing = wanted - files_of(next(Path("env/lib").glob("*/site-packages")))
    assert not missing, f"not installed: {missing}"
    shutil.rmtree("source")
    assert not re.search(r"(?m)^(torch|distributed|mcp|pandas)==", run("env/bin/pip", "freeze"))


def use(qa):
    assert json.loads(run(qa, "ask", QUESTION, "--json"))["value"] == 7.7
    assert json.loads(run(qa, "ask", "Does she have sarcoidosis?", "--json"))["value"] is False
    assert json.loads(run(qa, "ask", "How many patients have diabetes?", "--json"))["value"] == 1
    assert json.loads(run(qa, "overlap", "--out", "report", "--json"))["coded_in_text"]["matched"] > 0
    assert "extra `cluster`" in run(qa, "overlap", "--scheduler", "tcp://127.0.0.1:1", status=1)
    Path("q.csv").write_text(
        "question,form,patient,answer\nHighest [A1c]?,max(lambda(concept)),demo-1,demo-1-observation-66\n"
    )
    assert "extra `neural`" in run(qa, "train", "--corpus", "q.csv", "--normalizer", "cnn", "--out", "m", status=1)
    with subprocess.Popen([qa, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url, fetch = re.search(r"http\S+", server.stdout.readline())[0], build_opener(ProxyHandler({})).open
            for page in ("", "static/app.js", "openapi.json"):
                assert fetch(url + page, timeout=60).read()
            call = json.dumps({"question": QUESTION, "patient": "demo-1"}).encode()
            reply = fetch(Request(f"{url}api/ask", call, {"Content-Type": "application/json"}), timeout=60)
            assert json.load(reply)["value"] == 7.7
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "FHIRQA_WEB_TOKEN"):
            os.environ.pop(name, None)
        os.environ["FHIRQA_CACHE"] = str(Path(folder, "cache"))
        install()
        use("env/bin/qa")
    print(f"The wheel works on Python {sys.version.split()[0]}.")
