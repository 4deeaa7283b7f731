"""The real process, when it is killed, cannot write, or meets something that nobody foresaw."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands.test_train import ROWS

TESTS = Path(__file__).parents[1]
MAP = "map terms.csv --loinc loinc.csv --no-embeddings"
EXTRACT = "extract notes.jsonl --vocab words.csv --json"
WRITERS = {
    "load": ("load chart.json --out out/store", "load more.json --out out/store"),
    "import": ("corpus import q.csv --out out/c.jsonl", "corpus import out/c.jsonl q.csv --out out/c.jsonl --force"),
    "train": ("train --corpus q.csv --out out", "train --corpus q.csv --corpus q.csv --out out"),
    "map": (f"{MAP} --review out/r.xlsx", f"{MAP.replace('terms', 'more')} --review out/r.xlsx"),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FHIRQA_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("FHIRQA_TRACEBACK", raising=False)
    shutil.copy(TESTS / "cases/chart.json", tmp_path)
    shutil.copy(TESTS / "mapper/loinc.csv", tmp_path)
    texts = {"q.csv": ROWS, "terms.csv": "name\nSodium\n", "more.csv": "name\nGlucose\n"}
    texts |= {"more.json": '{"resourceType": "Patient", "id": "new"}', "notes.jsonl": '{"id": 1, "text": "No fever."}'}
    for name, text in (texts | {"words.csv": "system,code,term\nx,1,fever\n"}).items():
        Path(name).write_text(text)


def run(arguments, before="pass", stdout=subprocess.PIPE):
    start = "import os, signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{start}\n{before}\nfrom fhirqa.__main__ import main; main()"
    command = [sys.executable, "-c", code, *arguments.split()]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120)


def written(hidden):
    paths = (one for one in Path("out").rglob("*") if one.is_file() and one.suffix != ".lock")
    return {one: one.read_bytes() for one in paths if hidden or "/." not in str(one)}


@pytest.mark.parametrize(
    ("writer", "number"),
    [*((one, signal.SIGKILL) for one in WRITERS), ("load", signal.SIGTERM), ("import", signal.SIGINT)],
)
def test_a_signal_in_mid_write_loses_nothing(qa, writer, number):
    first, second = WRITERS[writer]
    assert qa(*first.split()).exit_code == 0
    before, can_tidy = written(hidden=True), number != signal.SIGKILL
    result = run(second, f"os.fsync = lambda _: signal.raise_signal({number:d})")
    assert (result.returncode, "Traceback" in result.stderr) == (130 if can_tidy else -number, False)
    assert written(hidden=can_tidy) == before
    assert qa(*second.split()).exit_code == 0
    assert written(hidden=False) != before
    assert {path.stat().st_mode & 0o777 for path in written(hidden=True)} == {0o600}


def test_an_interrupt_that_a_library_disguises():
    fault = """import fhirqa.records.sources as s
def disguise(*_, **__):
    try: signal.raise_signal(2)
    except KeyboardInterrupt: raise RuntimeError('Query interrupted') from None
s.open_data = disguise"""
    result = run("patients", fault)
    assert (result.returncode, result.stderr) == (130, "")


def test_two_models_saved_at_once_leave_one_whole(qa):
    from fhirqa.qa.model import Model

    Path("fewer.csv").write_text(ROWS.rpartition("Why")[0])
    for name in ("q", "fewer"):
        qa("train", "--corpus", f"{name}.csv", "--out", name)
    models = [Model.load("q"), Model.load("fewer")]
    for _ in range(10):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda model: model.save("out"), models))
        assert Model.load("out").corpus_hash in {model.corpus_hash for model in models}


@pytest.mark.parametrize(("command", "found"), [(f"{MAP} --json", "2951-2"), (EXTRACT, '"negated": true')])
def test_two_at_once_on_a_new_cache(command, found):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, [command] * 2)
    assert (first.returncode, second.returncode, first.stdout) == (0, 0, second.stdout)
    assert found in first.stdout


def test_a_cache_that_cannot_be_written(qa, monkeypatch):
    monkeypatch.setenv("FHIRQA_CACHE", str(Path("q.csv/cache").resolve()))
    assert "2951-2" in qa(*MAP.split()).stdout
    assert qa(*EXTRACT.split()).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train --corpus absent.csv --out q.csv/a/model", 1, "q.csv is not a folder"),
        ("corpus stats q.csv --report q.csv", 2, "a report is named .html"),
        ("eval --corpus q.csv --loo --report q.csv", 2, "a report is named .html"),
        ("corpus export q.csv --out pipe.csv --force", 1, "not an ordinary file"),
    ],
)
def test_a_wrong_place_to_write_costs_nothing(qa, arguments, status, cause):
    os.mkfifo("pipe.csv")
    result = qa(*arguments.split())
    assert (result.exit_code, cause in result.stderr) == (status, True)
    assert Path("q.csv").read_text() == ROWS and Path("pipe.csv").is_fifo()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(f"patients --data {'x' * 300}", "name too long"), ("load chart.json --out loop", "symbolic links")],
    ids=["long", "loop"],
)
def test_what_the_system_refuses_is_one_line(arguments, cause):
    Path("loop").symlink_to("loop")
    result = run(arguments)
    assert result.returncode in (1, 2) and cause in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_output_to_a_full_disk():
    with Path("/dev/full").open("w") as full:
        result = run("patients --json", stdout=full)
    assert (result.returncode, result.stderr) == (1, "Error: No space left on device\n")


def test_output_to_a_reader_that_has_gone():
    reader, writer = os.pipe()
    os.close(reader)
    result = run("patients", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_a_fault_shows_its_place_and_no_data(monkeypatch):
    fault = "import fhirqa.records.sources as s; s.open_data = lambda *_, **__: {}['Jane' + 'Doe']"
    result = run("patients", fault)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "KeyError at commands/options.py" in result.stderr and "JaneDoe" not in result.stderr
    monkeypatch.setenv("FHIRQA_TRACEBACK", "1")
    assert "JaneDoe" in run("patients", fault).stderr
