import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from tests.web.running import serving


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FHIRQA_WEB_TOKEN", raising=False)


def test_eight_clients_get_their_own_answers_and_nothing_is_logged(tmp_path):
    with (
        serving(stderr=subprocess.PIPE) as (url, process),
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):

        def ask(number):
            call = {"question": "What is the weight?", "patient": f"demo-{number % 4 + 1}"}
            return client.post("/api/ask", json=call).json()["evidence"]

        assert url.startswith("http://127.0.0.1:") and "/api/ask" in client.get("/openapi.json").json()["paths"]
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(ask, range(40)))
        assert together == [ask(number) for number in range(4)] * 10 and together[0] != together[1]
        process.send_signal(signal.SIGINT)
        printed = "".join(process.communicate())
    assert process.returncode == 0 and "demo-1" not in printed and "Traceback" not in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--allow-host", "charts.example"], 2, "FHIRQA_WEB_TOKEN"),
        (["--corpus", "corpus.csv"], 2, "must be a .jsonl"),
        (["--now", "soon"], 2, "cannot read the time"),
        (["--review", "sheet.csv"], 2, "go together"),
        (["--pairs", "absent.csv"], 1, "absent.csv"),
        (["--patient", "nobody"], 1, "no patient"),
        (["--tls-cert", "absent.pem"], 1, "not a PEM certificate"),
    ],
)
def test_slips_stop_it_at_once(qa, options, status, cause):
    result = qa("serve", "--port", 0, *options)
    assert result.exit_code == status and cause in result.stderr


def test_a_port_in_use(qa):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = qa("serve", "--port", taken.getsockname()[1])
    assert result.exit_code == 2 and "another --port" in result.stderr


def test_a_sheets_approvals_teach_the_candidates(qa, tmp_path, monkeypatch):
    apps, loinc = [], Path(__file__).parents[1] / "mapper" / "loinc.csv"
    monkeypatch.setattr("fhirqa.web.server.run", lambda app, *_: apps.append(app))
    (tmp_path / "r.csv").write_text("term,review status,loinc\nZq,approved,2951-2\nK,suggested,2955-3\n")
    assert qa("serve", "--review", "r.csv", "--loinc", loinc).exit_code == 0
    assert [one.loinc for one in apps[0].state.site.review.mapper.examples] == ["2951-2"]
