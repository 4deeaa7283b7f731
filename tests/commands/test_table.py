import csv

import orjson
import pytest


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = [{"resourceType": "Patient", "id": f"p{n:02}", "birthDate": f"{1950 + n}-01-01"} for n in range(20)]
    (tmp_path / "people.ndjson").write_bytes(b"\n".join(map(orjson.dumps, people)))
    (tmp_path / "form.csv").write_text("Name;Question\nage;How old is the patient?\n;When was the patient born?\n")
    return ["form.csv", "--data", "people.ndjson", "--now", "2020-06-01", "--work", "work", "--out", "out.csv"]


def ages(folder):
    with (folder / "out.csv").open(encoding="utf-8", newline="") as file:
        return [(row["patient"], row["age"], row["When was the patient born?"]) for row in csv.DictReader(file)]


EXPECTED = [(f"p{n:02}", str(70 - n), f"{1950 + n}-01-01") for n in range(20)]


def test_in_several_processes(qa, files, tmp_path):
    assert "Wrote 20 patients" in qa("table", *files, "--jobs", 2).stdout
    assert ages(tmp_path) == EXPECTED and not list((tmp_path / "work").iterdir())


def test_on_a_dask_cluster(qa, files, tmp_path):
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster:
        assert qa("table", *files, "--scheduler", cluster.scheduler_address).exit_code == 0
    assert ages(tmp_path) == EXPECTED


def test_a_cohort_has_rows_for_its_members_and_names_the_undecided(qa, files, tmp_path):
    with (tmp_path / "people.ndjson").open("a") as file:
        file.write('\n{"resourceType": "Patient", "id": "ageless", "birthDate": "1952"}')
    result = qa("table", *files, "--cohort", "Which patients are 68 or older?")
    assert ages(tmp_path) == EXPECTED[:3] and "ageless" in result.stderr
    assert qa("table", *files, "--cohort", "Which patients are over 100?").exit_code == 0 and ages(tmp_path) == []
    assert qa("table", *files, "--cohort", "What is the mean age of the patients?").exit_code == 2


def test_a_bad_form_writes_nothing(qa, files, tmp_path):
    (tmp_path / "form.txt").write_text("Age?\n\nWhat was the weather?\nShould he stop smoking?\n")
    result = qa("table", "form.txt", *files[1:])
    assert result.exit_code == 1 and "line 3" in result.stderr and "line 4" in result.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("out", ["form.csv", "people.ndjson"])
def test_the_inputs_are_never_written_over(qa, files, tmp_path, out):
    before = (tmp_path / out).read_bytes()
    assert qa("table", *files[:-1], out).exit_code == 2 and (tmp_path / out).read_bytes() == before
