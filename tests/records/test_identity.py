"""Whose a record is, which copy counts, and what a partial chart can tell: the same from files and from a store."""

import gzip
import json
from itertools import permutations
from pathlib import Path

import pytest

from fhirqa import DataError, Engine, UsageError, load_store, open_data
from fhirqa.records.population import gather
from tests.records.builders import DAY, LATER, PATIENT, bundle, observation, record, ref, text

ENGINE = Engine()
FOLDER = Path(__file__).parents[1] / "cases" / "identity"  # model-written and model-labelled
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()]
OTHER = {"resourceType": "Patient", "id": "q"}
BASE = "https://ward.example/fhir"
LAST = "value(latest(lambda x.has_concept(x, 'Glucose')))"
COUNT = "count(lambda x.has_concept(x, 'Glucose'))"
HAS_GLUCOSE, HAS_GOUT = (f"delta(lambda x.has_concept(x, '{name}'))" for name in ("Glucose", "Gout"))
GLUCOSE = observation(effectiveDateTime=DAY)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["data"])
def test_case(every_way, case):
    for data in every_way(json.loads((FOLDER / case["data"]).read_text(encoding="utf-8"))):
        try:
            answer = ENGINE.ask(case["question"], data.chart(case.get("patient")), case["now"])
            given = {"abstain": True} if answer.status == "ambiguous" else {"value": answer.value}
        except UsageError:
            given = {"abstain": True}
        assert given == case["expect"]


@pytest.fixture
def every_way(tmp_path):
    """These documents as files, and as a store loaded with them in each order."""

    def opened(*documents):
        paths = [tmp_path / f"{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document))
        yield open_data(*paths)
        for number, ordered in enumerate(permutations(paths)):
            for path in ordered:
                load_store(path, out=tmp_path / f"{number}.store")
            yield open_data(tmp_path / f"{number}.store")

    return opened


def told(data, *forms, who="p"):
    answers = (ENGINE.run(form, data.chart(who), "2025-01-01") for form in forms)
    return [one.value if one.status == "answered" else one.status for one in answers]


def version(number):
    return {"versionId": str(number), "lastUpdated": f"202{number}-01-01T00:00:00Z"}


def deletion(url, kind="transaction", **response):
    entry = {"request": {"method": "DELETE", "url": url}, "response": response}
    return {"resourceType": "Bundle", "type": kind, "entry": [entry]}


def page(*resources, total=None, **links):
    listed = [{"relation": name, "url": f"{BASE}/{url}"} for name, url in links.items()]
    return bundle(*resources) | {"type": "searchset", "link": listed, "total": total}


def outcome(severity, code, said=""):
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code, "diagnostics": said}]}


@pytest.mark.parametrize(
    ("notice", "left"),
    [
        (deletion("Observation/r"), 0),
        (deletion(f"{BASE}/Observation/r/_history/3", "history"), 0),
        (deletion("Observation/r", "history", lastModified="2021-01-01T00:00:00Z"), 1),
        ([OTHER, deletion("Observation/r", status="403 Forbidden")], 1),
        (deletion("Condition/r"), 1),
    ],
)
def test_deletions(every_way, notice, left):
    for data in every_way(bundle(PATIENT, observation(meta=version(2))), notice):
        assert len(data.chart("p").events) == left


def test_a_file_deletes_from_a_store_that_is_read_with_it(every_way, tmp_path):
    list(every_way([PATIENT, GLUCOSE]))
    (tmp_path / "deleted.ndjson").write_text(json.dumps(deletion("Observation/r")))
    assert open_data(tmp_path / "0.store", tmp_path / "deleted.ndjson").chart().events == ()


@pytest.mark.parametrize("metas", [({}, {}), (version(1), version(2)), (version(1), {})])
def test_an_older_export_brings_no_stopped_drug_back(every_way, metas):
    orders = (
        record("MedicationRequest", status=status, medicationCodeableConcept=text("Warfarin"), meta=meta)
        for status, meta in zip(("active", "stopped"), metas, strict=True)
    )
    for data in every_way(*(bundle(PATIENT, one) for one in orders)):
        assert [one.status for one in data.chart().events] == ["stopped"]


@pytest.mark.parametrize(("name", "left"), [("Gout", 0), ("Asthma", 1)])
def test_a_later_version_moves_a_record_but_a_reused_id_does_not(every_way, name, left):
    first = record("Condition", code=text("Gout"), meta=version(1))
    second = record("Condition", of="Patient/q", code=text(name), meta=version(2))
    for data in every_way(bundle(PATIENT, OTHER, first), second):
        assert [len(data.chart(who).events) for who in "pq"] == [left, 1]


def test_two_facts_under_one_id(every_way):
    others = [observation(name="Sodium", effectiveDateTime=DAY), observation(value=7, effectiveDateTime=LATER)]
    for data in every_way([PATIENT, GLUCOSE], others):
        assert (len(data.chart().events), told(data, LAST)) == (3, [7])


def test_copies_that_disagree_decide_nothing(every_way):
    for data in every_way([PATIENT, GLUCOSE, observation(value=9, effectiveDateTime=DAY)]):
        assert told(data, LAST, HAS_GLUCOSE) == ["ambiguous", True]


@pytest.mark.parametrize(("change", "count"), [({}, 1), ({"effectiveDateTime": LATER}, 2), ({"code": text("pH")}, 2)])
def test_one_fact_under_two_ids(every_way, change, count):
    first = GLUCOSE | {"identifier": [{"system": "urn:lab", "value": "7"}]}
    for data in every_way([PATIENT, first, first | {"id": "again"} | change]):
        assert len(data.chart().events) == count


@pytest.mark.parametrize(
    ("holder", "kind"), [("p", "replaces"), ("q", "replaced-by"), ("q", "refer"), ("p", "seealso")]
)
def test_linked_patients_are_one(every_way, holder, kind):
    link = {"link": [{"type": kind, "other": ref("Patient/q" if holder == "p" else "Patient/p")}]}
    people = [one | link if one["id"] == holder else one for one in (PATIENT, OTHER)]
    for data in every_way([*people, observation("a"), observation("b", of="Patient/q")]):
        charts = [data.chart(who) for who in (None, "p", "q")]
        assert {(one.patient.id, len(one.events)) for one in charts} == {("p", 2)}
        assert [(one.id, data.record_count(one)) for one in data.patients] == [("p", 2)]


def test_linked_patients_are_one_in_a_population(tmp_path):
    people = [OTHER | {"id": f"p{number}"} for number in range(20)]
    old = OTHER | {"link": [{"type": "replaced-by", "other": ref("Patient/p")}]}
    (tmp_path / "a.json").write_text(json.dumps([PATIENT, *people, old, observation(of="Patient/q")]))
    population = gather([str(tmp_path / "a.json")], tmp_path, None, lambda _: None)
    charts = [one for batch in range(population.batches) for one in population.charts(batch, open_data().skipped)]
    assert (len(charts), [one.patient.id for one in charts if one.events]) == (21, ["p"])


def test_a_chart_whose_successor_is_missing_is_partial(every_way):
    for data in every_way([PATIENT | {"link": [{"type": "replaced-by", "other": ref("Patient/new")}]}, GLUCOSE]):
        assert told(data, HAS_GOUT, HAS_GLUCOSE) == ["ambiguous", True]


def test_an_id_that_is_anothers_identifier(every_way):
    for data in every_way([PATIENT | {"identifier": [{"value": "q"}]}, OTHER]):
        with pytest.raises(UsageError, match="Patient/q or Patient/p"):
            data.chart("q")
        assert data.chart("Patient/q").patient.id == "q"


def test_one_id_on_two_servers(every_way):
    here, there = (f"{BASE}/Patient/p", PATIENT), "https://clinic.example"
    assert told(next(every_way(bundle(here, (f"{there}/Observation/r", GLUCOSE)))), LAST) == ["ambiguous"]
    with pytest.raises(DataError, match="keep these apart"):
        next(every_way(bundle(here, (f"{there}/Patient/p", PATIENT | {"birthDate": "1970"})))).chart()


@pytest.mark.parametrize(
    ("focus", "last"),
    [
        (ref("urn:uuid:fetus"), 5),
        (ref("#baby"), 5),
        ({"type": "Patient", "identifier": {"value": "9"}}, 5),
        (ref("urn:uuid:p"), 9),
        (ref("urn:uuid:arm"), 9),
        ({"display": "Twin A"}, "ambiguous"),
    ],
)
def test_focus(every_way, focus, last):
    focused = observation("f", 9, effectiveDateTime=LATER, focus=[focus], contained=[OTHER | {"id": "baby"}])
    fetus, arm = record("RelatedPerson"), record("BodyStructure")
    for data in every_way(bundle(PATIENT, GLUCOSE, focused, ("urn:uuid:fetus", fetus), ("urn:uuid:arm", arm))):
        assert told(data, LAST) == [last]


MANIFEST = {"transactionTime": DAY, "output": [], "error": [{"type": "OperationOutcome", "url": f"{BASE}/1"}]}
WHOLE = [5, 1, True, False]
NO_RESULTS, NOTHING = ["ambiguous", "ambiguous", True], ["ambiguous", "ambiguous", True, "ambiguous"]


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ([page(PATIENT, GLUCOSE, next="?page=2")], NOTHING),
        ([page(PATIENT, GLUCOSE, total=9)], NOTHING),
        ([page(PATIENT, GLUCOSE, previous="?page=1")], NOTHING),
        ([page(PATIENT, GLUCOSE, outcome("warning", "incomplete"))], NOTHING),
        ([page(GLUCOSE, self="Observation?patient=p", next="?page=2")], NO_RESULTS),
        ([[PATIENT, GLUCOSE, outcome("error", "exception")]], NOTHING),
        ([[PATIENT, GLUCOSE, outcome("error", "exception", "Condition failed")]], [5, 1, True, "ambiguous"]),
        ([[PATIENT, GLUCOSE, MANIFEST, outcome("information", "informational")]], WHOLE),
        ([[PATIENT, GLUCOSE, MANIFEST]], NOTHING),
        ([page(PATIENT, GLUCOSE, total=2, self="Patient/p/$everything")], WHOLE),
        ([page(GLUCOSE, self="?page=1", next="?page=2"), page(PATIENT, self="?page=2")], WHOLE),
        ([page(GLUCOSE, total=2, next="?page=2"), page(PATIENT, total=2)], WHOLE),
        ([[PATIENT, GLUCOSE], page(OTHER, self="Patient/q/$everything", next="?page=2")], WHOLE),
    ],
)
def test_a_partial_chart_gives_no_absence_count_or_extreme(every_way, documents, expected):
    for data in every_way(*documents):
        assert told(data, LAST, COUNT, HAS_GLUCOSE, HAS_GOUT)[: len(expected)] == expected


def test_a_whole_export_ends_a_partial_one(tmp_path):
    for document in (page(PATIENT, GLUCOSE, next="?page=2"), [PATIENT, GLUCOSE]):
        (tmp_path / "a.json").write_text(json.dumps(document))
        load_store(tmp_path / "a.json", out=tmp_path / "store")
    assert told(open_data(tmp_path / "store"), COUNT) == [1]


MODIFIER = {"modifierExtension": [{"url": "source", "valueString": "home"}]}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (observation("o", 9, effectiveDateTime=LATER, **MODIFIER), ["ambiguous", "ambiguous", True, False]),
        (observation("o", 9, effectiveDateTime="2001", **MODIFIER), [5, "ambiguous", True, False]),
        (record("Condition", code=text("Gout"), **MODIFIER), [5, 1, True, "ambiguous"]),
        (observation("o", 9, effectiveDateTime=1700000000000), ["ambiguous", "ambiguous", True, False]),
        (observation("o", [9], effectiveDateTime="2001"), [5, "ambiguous", True, False]),
        (observation("o", 9, "Sodium", effectiveDateTime=1700000000000), WHOLE),
        (PATIENT | {"birthDate": "soon"}, [5, 1, True]),
    ],
)
def test_a_bad_record_spoils_only_what_it_could_change(every_way, other, expected):
    for data in every_way([GLUCOSE, other]):
        forms = (LAST, COUNT, HAS_GLUCOSE, HAS_GOUT)[: len(expected)]
        assert told(data, *forms) == expected


def listed(name, *counts):
    return [{"type": name, "url": f"{BASE}/{name}/{at}", "count": count} for at, count in enumerate(counts)]


def export(folder, resources, **sections):
    """With files that are gzipped, and not named as the manifest names them."""
    folder.mkdir()
    (folder / "manifest.json").write_text(json.dumps({"transactionTime": DAY, **sections}))
    for at, resource in enumerate(resources):
        (folder / f"part{at}.ndjson.gz").write_bytes(gzip.compress(json.dumps(resource).encode()))
    return folder


@pytest.mark.parametrize(
    ("sections", "more", "expected"),
    [
        ({"output": listed("Observation", None) + listed("Patient", 1)}, [], WHOLE),
        ({"output": listed("Observation", 1) + listed("Condition", 0) + listed("Claim", 3)}, [], WHOLE),
        ({"output": listed("Condition", None)}, [], [5, 1, True, "ambiguous"]),
        ({"output": listed("Observation", None, None)}, [], NO_RESULTS),
        ({"output": listed("Observation", 2)}, [], NO_RESULTS),
        ({"deleted": listed("Bundle", None)}, [], NOTHING),
        ({"deleted": listed("Bundle", 1)}, [deletion("Observation/old")], WHOLE),
    ],
)
def test_the_files_that_a_manifest_lists(tmp_path, sections, more, expected):
    folder = export(tmp_path / "export", [PATIENT, GLUCOSE, *more], **sections)
    for _ in range(2):
        load_store(folder, out=tmp_path / "store")
        for source in (folder, tmp_path / "store"):
            assert told(open_data(source), LAST, COUNT, HAS_GLUCOSE, HAS_GOUT)[: len(expected)] == expected


def test_only_the_missing_file_makes_an_export_whole(tmp_path):
    first, store = export(tmp_path / "first", [PATIENT, GLUCOSE]), tmp_path / "store"
    second = export(tmp_path / "second", [OTHER], output=listed("Observation", 1), request="$export?_since=2020")
    for folder in (first, second):
        load_store(folder, out=store)
    assert told(open_data(first, second), COUNT) == told(open_data(store), COUNT) == ["ambiguous"]
    (second / "late.ndjson").write_text(json.dumps(observation("late", effectiveDateTime=LATER)))
    load_store(second / "late.ndjson", out=store)
    assert told(open_data(first, second), COUNT) == told(open_data(store), COUNT) == [2]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"status": "not-taken"}, None),
        ({"status": "active", "taken": "n"}, None),
        ({"status": "completed", "wasNotTaken": True}, None),
        ({"status": "stopped"}, None),
        ({"status": "stopped", "medicationCodeableConcept": text("Warfarin 5 mg tablet")}, False),
        ({"status": "not-taken", "dateAsserted": "2019-01-01"}, True),
        ({"status": "not-taken", "dateAsserted": "2030-01-01"}, True),
        ({"status": "not-taken", "medicationCodeableConcept": text("Digoxin")}, True),
        ({"status": "entered-in-error", "taken": "n"}, True),
    ],
)
def test_a_later_statement_disputes_an_order(every_way, said, expected):
    drug = text("Warfarin 5 mg tablet")
    order = record("MedicationRequest", status="active", authoredOn=DAY, medicationCodeableConcept=drug)
    statement = record("MedicationStatement", dateAsserted=LATER, medicationCodeableConcept=text("Warfarin")) | said
    for data in every_way([PATIENT, order, statement]):
        answer = ENGINE.ask("Is she on warfarin?", data.chart(), "2025-01-01")
        assert (answer.value, "the sources conflict" in answer.text.lower()) == (expected, expected is None)


@pytest.mark.parametrize("is_contained", [False, True])
def test_anothers_result_is_no_member_of_a_report(every_way, is_contained):
    fetal = observation("f", 9, focus=[ref("urn:uuid:fetus")])
    members = [ref("Observation/r"), ref("#f" if is_contained else "urn:uuid:f")]
    report = record("DiagnosticReport", code=text("Panel"), result=members, contained=[fetal] * is_contained)
    others = [("urn:uuid:fetus", record("RelatedPerson")), ("urn:uuid:f", fetal)]
    for data in every_way(bundle(PATIENT, GLUCOSE, report, *others)):
        events = data.chart().events
        assert [part.value.value for one in events for part in (one, *one.parts) if part.value] == [5, 5]


TIMED = observation(effectiveDateTime=f"{DAY}T08:30:00Z")
VACCINE = record("Immunization", vaccineCode=text("Influenza"), occurrenceDateTime=DAY)


@pytest.mark.parametrize(
    ("fact", "first", "second", "count"),
    [
        (TIMED, {}, {}, 1),
        (VACCINE, {}, {}, 1),
        (GLUCOSE, {}, {}, 2),
        (TIMED, {}, {"effectiveDateTime": f"{DAY}T08:31:00Z"}, 2),
        (TIMED, {"specimen": ref("Specimen/1")}, {"specimen": ref("Specimen/2")}, 2),
        (TIMED, {"bodySite": text("Left arm")}, {"bodySite": text("Right arm")}, 2),
        (VACCINE, *({"identifier": [{"system": "urn:doses", "value": value}]} for value in "12"), 2),
    ],
)
def test_one_fact_with_no_shared_identifier(every_way, fact, first, second, count):
    assert len(next(every_way([PATIENT, fact | first, fact | second | {"id": "again"}])).chart().events) == 2
    assert len(next(every_way([PATIENT, fact | first], fact | second | {"id": "again"})).chart().events) == count


@pytest.mark.parametrize(
    "documents",
    [
        [[PATIENT, GLUCOSE], GLUCOSE | {"id": "again"}],
        [[PATIENT, TIMED, TIMED | {"id": "again"}]],
        [[PATIENT, TIMED, TIMED | {"id": "again"}], [TIMED | {"id": "a"}, TIMED | {"id": "b"}]],
    ],
)
def test_results_that_only_may_be_one_are_remarked_on(every_way, documents):
    for data in every_way(*documents):
        answer = ENGINE.run(COUNT, data.chart(), "2025-01-01")
        assert (answer.value, "counted twice" in answer.text) == (2, True)


@pytest.mark.parametrize(
    "change", [deletion("Observation/r"), GLUCOSE | {"subject": ref("Patient/q"), "meta": version(2)}]
)
def test_a_store_removes_from_files_that_are_read_with_it(every_way, tmp_path, change):
    list(every_way([PATIENT, OTHER, change]))
    (tmp_path / "old.json").write_text(json.dumps(GLUCOSE | {"meta": version(1)}))
    assert open_data(tmp_path / "0.store", tmp_path / "old.json").chart("p").events == ()
