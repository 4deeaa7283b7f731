import json
import time

import pytest

from benchmarks.servers import Loopback
from fhirqa import Credentials, DataError, UsageError, load_store, open_data
from fhirqa.records.model.chart import EVERY_KIND
from tests.records.builders import PATIENT, medication, record, ref

FIRST_TIME = "2024-01-01T00:00:00+01:00"


def problem(name, patient="p"):
    return record("Condition", name, code={"text": name}) | {"subject": ref(f"Patient/{patient}")}


class Exporter(Loopback):
    """`whole` and `changes` give the resources under each section of a manifest."""

    def __init__(self, resources=()):
        super().__init__(resources)
        self.whole, self.changes, self.manifest = {"output": [PATIENT, problem("gout")]}, {}, {}
        self.spoil, self.files_at, self.refuses_since, self._polls = self.serve, self.url, False, 0

    def serve(self, request, _):
        if request.path.endswith("$export"):
            assert request.headers["Prefer"] == "respond-async"
            if self.refuses_since and request.query:
                return 400, {}
            return 202, b"", {"Content-Location": f"{self.url}/jobs/{'changes' if request.query else 'whole'}"}
        folder, _, name = request.path.partition("/")
        if folder == "files":
            job, _, section = name.partition("/")
            return 200, "\n".join(map(json.dumps, getattr(self, job)[section])).encode()
        if folder != "jobs":
            return None
        self._polls += 1
        if request.method == "DELETE" or self._polls == 1:
            return 202, b"", {"Retry-After": "120"}
        files = {
            section: [{"url": f"{self.files_at}/files/{name}/{section}", "count": len(own)}]
            for section, own in getattr(self, name).items()
        }
        return 200, {"transactionTime": FIRST_TIME, "requiresAccessToken": True, "output": []} | files | self.manifest

    @property
    def starts(self):
        return [one.query.get("_since") for one in self.requests if one.path.endswith("$export")]


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (taken := []).append)
    return taken


@pytest.fixture
def server(pauses):
    with Exporter([medication("m", "Warfarin")]) as running:
        yield running


@pytest.fixture
def load(server, tmp_path):
    def load(level="/Group/g/$export", who="p", **options):
        load_store(server.url + level, out=tmp_path / "store", credentials=Credentials(token="secret"), **options)
        section = open_data(tmp_path / "store").chart(who).section(EVERY_KIND)
        return {one.concept.name for one in section.events} | {f"gap in {gap.what}" for gap in section.gaps}

    return load


@pytest.mark.parametrize(
    ("level", "path"),
    [("/$export", "$export"), ("/Patient/%24export", "Patient/$export"), ("/Group/g/", "Group/g/$export")],
)
def test_levels(server, load, pauses, level, path):
    assert load(level) == {"gout"}
    assert (server.requests[0].path, server.requests[-1].method, pauses) == (path, "DELETE", [120])
    with pytest.raises(UsageError, match="qa load"):
        open_data(server.url + level).chart("p")


def test_a_later_load_takes_the_changes_and_deletions(server, load):
    load()
    assert load() == {"gout"}
    deletion = {"request": {"method": "DELETE", "url": "Condition/gout"}}
    bundle = {"resourceType": "Bundle", "type": "transaction", "entry": [deletion]}
    server.changes = {"output": [problem("asthma")], "deleted": [bundle]}
    assert load() == {"asthma"}
    assert server.starts == [None, FIRST_TIME, FIRST_TIME]


def test_a_new_member_comes_with_her_whole_chart(server, load):
    load()
    server.changes = {"output": [problem("asthma", "q")]}
    server.whole["output"] += [PATIENT | {"id": "q"}, problem("asthma", "q"), problem("anemia", "q")]
    assert load(who="q") == {"asthma", "anemia"}


def test_a_server_that_knows_no_since(server, load):
    load()
    server.refuses_since = True
    server.whole["output"].append(problem("asthma"))
    assert load() == {"gout", "asthma"}


def test_an_error_file_leaves_a_gap_until_a_whole_export(server, load):
    issue = {"severity": "error", "code": "exception", "diagnostics": "Observation failed"}
    server.whole["error"] = [{"resourceType": "OperationOutcome", "issue": [issue]}]
    assert load() == {"gout", "gap in Observation"}
    del server.whole["error"]
    assert load() == {"gout"}


def test_medications_that_the_export_lacks(server, load):
    server.whole["output"].append(record("MedicationRequest", "a", medicationReference=ref("Medication/m")))
    assert load() == {"gout", "Warfarin"}
    server.changes = {"output": [record("MedicationRequest", "b", medicationReference=ref("Medication/n"))]}
    server.spoil = lambda request, body: (403, {}) if request.path == "Medication/n" else server.serve(request, body)
    assert "gap in Medication" in load()
    server.whole["output"] += server.changes["output"]
    server.changes = {"output": [problem("asthma")]}
    assert "gap in Medication" in load()


def test_a_file_that_is_cut_short_changes_nothing(server, load, tmp_path):
    server.manifest = {"output": [{"url": f"{server.url}/files/whole/output", "count": 3}]}
    with pytest.raises(DataError, match="counted 3 resources in a file and sent 2"):
        load()
    assert not (tmp_path / "store").exists()


def test_files_at_another_origin_need_leave_and_get_no_token(server, load):
    with Exporter() as bucket:
        server.files_at = bucket.url
        with pytest.raises(DataError, match=r"another origin.*--files-from"):
            load()
        assert bucket.requests == []
        assert load(files_from=bucket.url) == {"gout"}
        assert [one.headers["Authorization"] for one in bucket.requests] == [None]
