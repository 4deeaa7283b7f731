import json
import resource
import subprocess
import sys
from dataclasses import astuple
from itertools import count

import duckdb
import pytest

from fhirqa import DataError, UsageError, load_store, open_data
from fhirqa.records.demo import demo_resources
from tests.records.builders import PATIENT, bundle, medication, observation, record, ref, summary

OTHER = {"resourceType": "Patient", "id": "q"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "it's.duckdb"


@pytest.fixture
def load(tmp_path, store):
    """Each argument is a file's resources."""
    numbers = count()

    def run(*files, **options):
        paths = [tmp_path / f"{next(numbers)}.json" for _ in files]
        for path, resources in zip(paths, files, strict=True):
            path.write_text(json.dumps(bundle(*resources)))
        return load_store(*paths, out=store, **options)

    return run


def held(store, who="p"):
    return summary(open_data(store).chart(who).events)


def charts(data):
    return [(one, data.record_count(one), list(map(astuple, data.chart(one.id).events))) for one in data.patients]


@pytest.mark.parametrize("folder", ["smart-stu3", "synthea-dstu2", "hl7-r4-examples", "fhir-react-fixtures"])
def test_it_gives_the_charts_of_the_files(shared, store, folder):
    load_store(source := shared / "data/records" / folder, out=store)
    assert charts(open_data(store)) == charts(open_data(source))


def test_loading_again_changes_nothing(load, store):
    first, second = load(demo_resources()), load(demo_resources())
    assert (first.resources, first.patients) == (len(demo_resources()), 4) == (second.resources, second.patients)
    assert second.replaced == first.resources
    assert charts(open_data(store)) == charts(open_data())
    assert store.stat().st_mode & 0o777 == 0o600


def test_update_by_id(load, store):
    load([PATIENT, observation("a", 1), observation("b", 2)])
    load([observation("a", 3), observation("b", status="entered-in-error"), observation("c", 4)])
    assert held(store) == [("Glucose", "3 mmol/L"), ("Glucose", "4 mmol/L")]


def test_an_older_export_does_not_undo_a_newer(load, store):
    for value, day in ((2, "2021-01-01"), (3, "2022-01-01"), (1, "2020-01-01")):
        report = load([PATIENT, observation(value=value, meta={"lastUpdated": f"{day}T00:00:00Z"})])
    assert (held(store), report.resources) == ([("Glucose", "3 mmol/L")], 2)


def test_a_record_moves_to_the_right_patient(load, store):
    load([PATIENT, OTHER, observation()])
    load([observation(of="Patient/q")])
    assert (held(store), len(held(store, "q"))) == ([], 1)


@pytest.mark.parametrize("layout", ["bundle", "export"])
def test_ids_that_another_export_uses_too(load, store, layout):
    def deliver(patient, drug):
        order = record("MedicationRequest", "1", f"Patient/{patient['id']}", medicationReference=ref("Medication/1"))
        load(
            *(
                [[patient, order, medication("1", drug)]]
                if layout == "bundle"
                else [[patient, order], [medication("1", drug)]]
            )
        )

    deliver(PATIENT, "Warfarin")
    deliver(OTHER, "Digoxin")
    deliver(OTHER, "Digitoxin")
    assert (held(store), held(store, "q")) == ([("Warfarin", "None")], [("Digitoxin", "None")])


def test_a_shared_resource_is_updated(load, store):
    load([PATIENT, record("MedicationRequest", medicationReference=ref("Medication/1")), medication("1", "Warfrin")])
    load([medication("1", "Warfarin")])
    assert held(store) == [("Warfarin", "None")]


def test_records_may_come_before_their_patient(load, store):
    assert load([observation(of="Patient?identifier=7")]).skipped == {"record that belongs to no patient": 1}
    load([PATIENT | {"identifier": [{"value": "7"}]}])
    assert len(held(store, "7")) == 1


def test_a_store_and_files_are_read_together(load, store, tmp_path):
    load([PATIENT, observation("a")])
    (extra := tmp_path / "extra.json").write_text(json.dumps(observation("b")))
    assert len(open_data(store, extra).chart().events) == 2


def test_another_person_under_the_same_id_is_refused(load, store):
    load([PATIENT, observation()])
    with pytest.raises(DataError, match="one person in"):
        load([PATIENT | {"name": [{"family": "Other"}], "gender": "male"}, observation(value=9)])
    assert held(store) == [("Glucose", "5 mmol/L")]


LOAD = "import os, sys, fhirqa; fhirqa.load_store(sys.argv[1], out=sys.argv[2], progress=lambda _: {})"


@pytest.mark.parametrize("fault", ["killed", "full disk", "broken file"])
def test_a_failed_load_leaves_the_store_whole(load, store, tmp_path, fault):
    load([PATIENT, observation()])
    before = store.read_bytes()
    lines = [json.dumps(observation(str(n), name=str(hash(str(n))) * 9 + str(hash(str(-n))))) for n in range(60_000)]
    (big := tmp_path / "big.ndjson").write_text("\n".join(lines + ["{"] * (fault == "broken file")))
    room = len(before) + 100_000 if fault == "full disk" else resource.RLIM_INFINITY
    command = [sys.executable, "-c", LOAD.format("os._exit(9)" if fault == "killed" else "None"), big, store]
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert result.returncode == (9 if fault == "killed" else 1)
    assert {"killed": "", "full disk": "cannot be written, and is as it was", "broken file": "line 60001"}[
        fault
    ] in result.stderr
    assert store.read_bytes() == before
    assert load([observation("b")]).resources == 3
    assert not list(tmp_path.glob(".*.loading"))


def test_during_a_load_questions_are_answered_and_another_load_waits(load, store):
    load([PATIENT, observation()])
    seen = []

    def meanwhile(_):
        seen.append(len(held(store)))
        with pytest.raises(DataError, match="another program"):
            load([OTHER])

    still_open = open_data(store)
    load([observation("b")], progress=meanwhile)
    assert (seen, len(held(store)), len(still_open.chart().events)) == ([1], 2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [("UPDATE fhirqa SET format_version = 99", "format 99"), ("DROP TABLE fhirqa", "not a store")],
)
def test_a_newer_or_foreign_file_is_refused(load, store, change, message):
    load([PATIENT])
    with duckdb.connect(store) as database:
        database.execute(change)
    for attempt in (lambda: open_data(store), lambda: load([PATIENT])):
        with pytest.raises(DataError, match=message):
            attempt()


def test_a_damaged_store(load, store):
    load([PATIENT])
    store.write_bytes(store.read_bytes()[:20_000])
    with pytest.raises(DataError, match="the store cannot be"):
        held(store)


def test_another_file_is_never_overwritten(load, store):
    store.write_text("my notes")
    with pytest.raises(UsageError, match="not a store"):
        load([PATIENT])
    assert store.read_text() == "my notes"
