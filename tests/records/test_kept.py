"""What a store keeps must be just what its resources give."""

import gzip
import json
import tempfile
from dataclasses import astuple, fields, replace
from itertools import count
from pathlib import Path

import duckdb
import pytest

from benchmarks.servers import Loopback
from fhirqa import Dataset, load_store, open_data
from fhirqa.records import sharing
from fhirqa.records.census import member_of, topic_of
from fhirqa.records.demo import demo_resources
from fhirqa.records.fhir.assembly import Assembly
from fhirqa.records.fhir.concept_maps import Link, concept_map_resource
from fhirqa.records.kept import Derivation
from fhirqa.records.model.chart import EVERY_KIND, Event, Kind
from fhirqa.records.model.concept import Concept
from fhirqa.records.model.quantity import Quantity
from fhirqa.records.model.time import Moment
from fhirqa.records.packing import EVENTS, pack, unpack
from fhirqa.records.population import gather
from fhirqa.records.store import kept_tables
from fhirqa.records.store.source import Store
from tests.records.builders import DAY, PATIENT, bundle, coded, medication, observation, record, ref, summary, text

CASES = Path(__file__).parents[1] / "cases"
OTHER = {"resourceType": "Patient", "id": "q"}
ORDER = record("MedicationRequest", "order", medicationReference=ref("Medication/m"))
DELETION = {
    "resourceType": "Bundle",
    "type": "transaction",
    "entry": [{"request": {"method": "DELETE", "url": "Observation/a"}}],
}
HARD = [
    PATIENT,
    OTHER | {"birthDate": "soon"},
    {"resourceType": "Patient", "id": "old", "link": [{"type": "replaced-by", "other": ref("Patient/p")}]},
    {"resourceType": "Patient", "id": "lost", "link": [{"type": "replaced-by", "other": ref("urn:uuid:1")}]},
    observation("a", 5, effectiveDateTime=DAY, note=[text("Fasting.")]),
    observation("b", 5.0, of="Patient/old"),
    observation("damaged", effectiveDateTime="yesterday"),
    observation("void", status="entered-in-error"),
    observation("c", of="Patient/absent"),
    record("MedicationStatement", "denial", status="not-taken", medicationCodeableConcept=text("Aspirin")),
    *(record("Encounter", one, identifier=[{"system": "s", "value": "1"}], period={"start": DAY}) for one in "12"),
    record("Procedure", "in-a-copy", code=text("Biopsy"), encounter=ref("Encounter/1")),
    record("Condition", "kin", code=text("Mother with breast cancer")),
    record("Encounter", "visit", contained=[{"resourceType": "Condition", "id": "x", "code": text("Gout")}]),
    record("DocumentReference", "note", content=[{"attachment": {"url": "Binary/n"}}]),
    {"resourceType": "Binary", "id": "n", "contentType": "text/plain", "data": "Tm8gY2hlc3QgcGFpbi4="},
    ORDER,
    medication("m", "Warfarin"),
]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.duckdb"


@pytest.fixture
def file(tmp_path):
    numbers = count()

    def write(*resources):
        (path := tmp_path / f"{next(numbers)}.ndjson").write_text("\n".join(map(json.dumps, resources)))
        return path

    return write


@pytest.fixture
def assembled(monkeypatch):
    """The ids of those whose charts are made from their resources."""
    ids, read = set(), Assembly.read
    monkeypatch.setattr(Assembly, "read", lambda self, types: ids.add(self._patient.id) or read(self, types))
    return ids


def plain(item):
    """Tells 5 from 5.0, and does not depend on the order of a set."""
    if isinstance(item, frozenset):
        return sorted(item)
    return list(map(plain, item)) if isinstance(item, tuple | list) else repr(item)


def seen(chart):
    sections = [*(chart.section(frozenset({kind})) for kind in Kind), chart.section(EVERY_KIND)]
    return [plain(astuple(one)) for one in sections], chart.notes()


def charts(data):
    return {one.id: seen(data.chart_by_id(one.id)) for one in data.patients}, data.skipped


def check_census(data, truth):
    census, wholes = data.census, [truth.chart_by_id(one.id).section(EVERY_KIND) for one in truth.patients]
    assert list(census.members) == list(map(member_of, wholes))
    firsts = {}
    for event in (event for whole in wholes for event in whole.events):
        firsts.setdefault(topic_of(event), event)
    assert [plain(astuple(one)) for one in census.topics] == [plain(astuple(one)) for one in firsts.values()]
    for numbers in (range(len(firsts)), range(0, len(firsts), 3), ()):
        wanted = {topic_of(census.topics[number]) for number in numbers}
        sections = census.sections(numbers, [whole.patient.id for whole in wholes[::-1]])
        for section, whole in zip(sections, wholes[::-1], strict=True):
            events = tuple(one for one in whole.events if topic_of(one) in wanted)
            assert plain(astuple(section)) == plain(astuple(replace(whole, events=events)))


def test_every_field_of_an_event_is_kept():
    time, five, gout = (
        Moment.parse("2020-03-01T10:00:00+01:00"),
        Quantity(5, "mg", "mg", "<"),
        Concept(("a|1",), ("Gout",)),
    )
    events = [Event("a", Kind.GOAL, gout, value=one) for one in (five, Quantity(5.0, "mg", "mg", "<"), time, True, "1")]
    events.append(
        Event(
            *("b", Kind.REPORT, gout, (gout,), time, True, Moment.parse("2020"), (five, five), time, time, "final"),
            *(False, True, five, (five, five), (replace(events[0], parts=(events[1],)), events[2]), True, False),
            *(
                frozenset({"high", "lab"}),
                five,
                five,
                five,
                "daily",
                "oral",
                "Encounter/1",
                (gout,),
                (gout,),
                ("pain",),
            ),
            *(("arm",), ("ward",), (gout,), (("specimen", "urine"),), "aunt", ("mild",), ("Condition/1",), "note"),
        )
    )
    assert all(getattr(events[-1], one.name) != one.default for one in fields(Event))
    again = EVENTS.read(unpack(pack(events=EVENTS.write(events)))["events"])
    assert [plain(astuple(one)) for one in again] == [plain(astuple(one)) for one in events]


@pytest.mark.parametrize("source", ["hard", "chart.json", "identity/page-one-of-many.json"])
def test_a_store_gives_the_charts_and_the_census_of_its_files(store, file, source, assembled):
    load_store(path := file(*HARD) if source == "hard" else CASES / source, out=store)
    assembled.clear()
    kept, _ = charts(open_data(store)), open_data(store).census
    assert not assembled
    assert kept[0] == charts(open_data(path))[0]
    for data in (open_data(store), open_data(path)):
        check_census(data, open_data(path))


def test_what_is_left_out_is_counted_once(store, file):
    load_store(path := file(*HARD), out=store)
    data, expected = open_data(store), charts(open_data(path))[1]
    assert data.census.members and data.skipped == expected == charts(open_data(store))[1] != {}
    assert data.chart("p").resource("Observation/void") and data.skipped == expected


@pytest.mark.parametrize(
    ("later", "changed"),
    [
        ([observation("new", of="Patient/q")], {"q"}),
        ([medication("m", "Digoxin") | {"meta": {"versionId": "2"}}], {"p"}),
        ([medication("unused", "Digoxin")], set()),
        ([medication("late", "Digoxin")], {"q"}),
        ([DELETION], {"p"}),
        ([observation("a", of="Patient/q", meta={"versionId": "2"})], {"p", "q"}),
        ([{"resourceType": "Patient", "id": "s", "link": [{"type": "replaces", "other": ref("Patient/q")}]}], {"s"}),
        (
            [bundle() | {"type": "searchset", "total": 9, "link": [{"relation": "self", "url": "Goal?patient=q"}]}],
            {"q"},
        ),
    ],
)
def test_later_data_changes_just_the_charts_that_it_bears_on(store, file, assembled, later, changed):
    waiting = record("MedicationRequest", "waiting", "Patient/q", medicationReference=ref("Medication/late"))
    drug, result = (one | {"meta": {"versionId": "1"}} for one in (medication("m", "Warfarin"), observation("a")))
    paths = file(PATIENT, OTHER, ORDER, drug, waiting, result), file(*later)
    load_store(paths[0], out=store)
    assembled.clear()
    if len(changed) < 2:  # a file cannot move a record that a store holds
        beside = open_data(store, paths[1])
        found, truth = charts(beside)[0], open_data(*paths)
        assert assembled == changed
        assert found == charts(truth)[0]
        check_census(beside, truth)
    assembled.clear()
    load_store(paths[1], out=store)
    assert assembled == changed
    (resources := Store(store)).kept = None
    assert charts(open_data(store))[0] == charts(Dataset(resources))[0]
    check_census(open_data(store), Dataset(resources))


def test_the_name_of_a_drug_code_does_not_depend_on_what_was_read_before(store, file):
    code = {"identifier": [{"system": "urn:drugs", "value": "1"}]}
    dose = record("MedicationAdministration", medicationCodeableConcept=coded("1", "urn:drugs"))
    load_store(
        path := file(PATIENT, ORDER, dose, medication("m", "Insulin") | code, medication("n", "Humalog") | code),
        out=store,
    )
    for source in (store, path):
        chart = open_data(source).chart()
        orders, doses = (chart.section(frozenset({one})).events for one in (Kind.PRESCRIPTION, Kind.ADMINISTRATION))
        assert [one.concept.name for one in (*orders, *doses)] == ["Insulin", "Humalog"]


def test_two_stores(store, file, tmp_path):
    paths = file(PATIENT, OTHER, observation("a")), file(OTHER, observation("b", of="Patient/q"))
    stores = store, tmp_path / "second.duckdb"
    for path, out in zip(paths, stores, strict=True):
        load_store(path, out=out)
    check_census(open_data(*stores), truth := open_data(*paths))
    batch = gather(list(map(str, stores)), tmp_path, None, lambda _: None).charts(0, truth.skipped)
    assert {chart.patient.id: seen(chart) for chart in batch} == charts(truth)[0]


def test_a_concept_map_needs_the_resources_only_where_it_makes_copies(store, file, assembled):
    def sodium(own_id, code, of):
        result = observation(own_id, of=of, effectiveDateTime=DAY, identifier=[{"system": "lab", "value": "1"}])
        return result | {"code": coded(code, "urn:lab")}

    path = file(PATIENT, sodium("a", "1", "Patient/p"), sodium("b", "1", "Patient/q"), sodium("c", "2", "Patient/q"))
    concept_map = file(concept_map_resource(Link("urn:lab", code, "", "2951-2", "Sodium", True) for code in "12"))
    load_store(path, out=store)
    assembled.clear()
    found = charts(data := open_data(store, concept_map=concept_map))
    assert (assembled, summary(data.chart("q").events)) == ({"q"}, [("Sodium", "5 mmol/L")])
    truth = open_data(path, concept_map=concept_map)
    assert found == charts(truth)
    check_census(data, truth)


def test_many_processes_make_the_same(store, file, monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(sharing, "cpu_count", lambda: 2)
    steps = []
    load_store(path := file(*HARD), out=store, chart_progress=lambda *done: steps.append(done))
    assert (len(steps), steps[-1]) == (3, (4, 4))
    assert charts(open_data(store))[0] == charts(open_data(path))[0]
    for source in (store, path):
        check_census(open_data(source), open_data(path))


def test_the_census_of_a_server_keeps_its_gaps_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Loopback(demo_resources(), page_size=500) as server:
        server.spoil = lambda request, _: (403, {}) if request.path == "AllergyIntolerance" else None
        data, steps = open_data(server.url), set()
        census = data.take_census(lambda step, *_: steps.add(step))
        assert sum("Observation" in str(request) for request in server.requests) <= 2
    assert (steps, list(tmp_path.iterdir())) == ({"Resources", "Charts"}, [])
    (section,) = census.sections(range(len(census.topics)), ["demo-1"])
    assert [gap.what for gap in section.gaps] == ["AllergyIntolerance"]
    assert summary(section.events) == summary(e for e in open_data().chart("demo-1").events if e.kind != Kind.ALLERGY)


def counted(chart):
    return b"%d" % len(chart.events)


def test_derived_parts_last_as_long_as_the_chart_and_the_stamp(store, file, assembled):
    def derived(stamp):
        return [open_data(store).chart(one).derived("count", stamp) for one in "pq"]

    load_store(file(PATIENT, OTHER, observation()), out=store, derivations=[Derivation("count", "1", counted)])
    assert (derived("1"), derived("2")) == ([b"1", b"0"], [None, None])
    load_store(file(observation("b")), out=store)
    assert derived("1") == [None, b"0"]
    assembled.clear()
    load_store(out=store, derivations=[Derivation("count", "2", counted)])
    assert (derived("1"), derived("2"), assembled) == ([None, None], [b"2", b"0"], set())


def test_a_chart_that_cannot_be_assembled_does_not_stop_a_load(store, file, monkeypatch):
    path, notes = file(PATIENT, OTHER, observation()), Assembly.notes
    with monkeypatch.context() as patch:
        patch.setattr(Assembly, "notes", lambda self: 1 / 0 if self._patient.id == "p" else notes(self))
        load_store(path, out=store)
    assert charts(open_data(store)) == charts(open_data(path))
    check_census(open_data(store), open_data(path))


def test_what_another_release_kept_is_not_used(store, file, assembled):
    load_store(file(PATIENT, observation()), out=store)
    with duckdb.connect(store) as database:
        database.execute("UPDATE kept.whole SET stamp = 'other'; UPDATE kept.parts SET data = 'nonsense'")
    for outdated in ([store], []):
        assembled.clear()
        assert summary((data := open_data(store)).chart().events) == [("Glucose", "5 mmol/L")]
        assert (data.outdated_stores, bool(assembled)) == (outdated, bool(outdated))
        load_store(out=store)


def test_the_stamp_covers_all_that_assembly_imports():
    package = Path(kept_tables.__file__).parents[2]
    stamped = {path for pattern in kept_tables._MAKERS for path in package.glob(pattern)}
    lines = (line for path in package.glob("records/fhir/*.py") for line in path.read_text().splitlines())
    imported = {line.split()[1] for line in lines if line.startswith("from fhirqa.records.")}
    unstamped = {one for one in imported if package.parent.joinpath(*one.split(".")).with_suffix(".py") not in stamped}
    assert {one.removeprefix("fhirqa.records.") for one in unstamped} == {
        *("fhir", "fhir.concept_maps", "fhir.xml", "model.values")
    }


def test_a_store_of_format_1_answers_whole_and_a_load_upgrades_it(store, tmp_path, assembled):
    """Release 0.1.0 made it, in two loads."""

    def check():
        data = open_data(store)
        (section,) = data.census.sections(range(len(data.census.topics)), ["p"])
        expected = [("Glucose", "5 mmol/L"), ("Glucose", "7.5 mmol/L"), ("Warfarin", "None")]
        assert summary(section.events) == summary(data.chart("Quill").events) == expected
        first, second = gather([str(store)], Path(tempfile.mkdtemp(dir=tmp_path)), None, print).charts(0, data.skipped)
        assert ([one.text for one in first.notes().notes], second.patient.id) == (["No chest pain."], "q")
        return data.outdated_stores

    store.write_bytes(old := gzip.decompress((Path(__file__).parent / "format_1/store.duckdb.gz").read_bytes()))
    store.chmod(0o400)
    assert (check(), store.read_bytes() == old) == ([store], True)
    assert load_store(out=store).resources == 8
    assembled.clear()
    assert (check(), assembled) == ([], set())
    with duckdb.connect(store, read_only=True) as database:
        assert database.execute("FROM fhirqa").fetchall() == [(2,)]
