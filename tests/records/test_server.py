import threading
import time
from copy import deepcopy

import pytest

from benchmarks.servers import Loopback
from fhirqa import Credentials, DataError, Dataset, Engine, UsageError, load_store, open_data
from fhirqa.records.demo import DEMO_NOW, demo_resources
from fhirqa.records.server import client
from tests.records.builders import PATIENT, medication, record, ref

COUNT, ABSENT = "How many A1c tests has she had?", "What was her last ferritin?"
DEMO = demo_resources()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(client.LIMITS, "first_pause_seconds", 0)
    with Loopback(deepcopy(DEMO)) as running:
        yield running


def ask(source, question, who="demo-1", **credentials):
    data = (
        source
        if isinstance(source, Dataset)
        else open_data(getattr(source, "url", source), credentials=Credentials(**credentials))
    )
    return Engine().ask(question, data.chart(who), DEMO_NOW)


def on(kind, reply, page=None):
    """Spoils the searches for one type, or only the page that begins at this result."""

    def spoil(request, body):
        if request.path == kind and page in (None, int(request.query.get("from", 0))):
            return reply(body) if callable(reply) else reply
        return None

    return spoil


def relink(change):
    return lambda body: [link.update(url=change(link["url"])) for link in body["link"]] and None


def outcome(severity, code):
    entry = {"resource": {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code}]}}
    return lambda body: body["entry"].append(entry)


def test_only_the_types_needed_are_fetched_and_only_once(server):
    data = open_data(server.url)
    assert ask(data, COUNT).value == 10
    assert {one.path for one in server.requests} <= {
        "metadata",
        "Patient",
        "Patient/demo-1",
        "Observation",
        "DiagnosticReport",
        "Procedure",
    } | {one.path for one in server.requests if "/" in one.path}
    server.requests.clear()
    assert ask(data, "highest weight").status == "answered"
    assert server.requests == []


def test_types_are_fetched_concurrently(server):
    together = threading.Barrier(2, timeout=20)

    def wait_for_the_other(request, body):
        if request.path in ("Observation", "Procedure") and "from" not in request.query:
            together.wait()

    server.spoil = wait_for_the_other
    assert ask(server, COUNT).value == 10
    assert not together.broken


@pytest.mark.parametrize("ignored", [set(), {"identifier", "name"}])
@pytest.mark.parametrize("who", ["demo-2", "Patient/demo-2", "DEMO-0002", "demo patient 2"])
def test_patient_by_id_identifier_or_name(server, who, ignored):
    server.ignored = ignored
    assert open_data(server.url).chart(who).patient.id == "demo-2"


@pytest.mark.parametrize("who", ["Demo", None])
def test_several_patients_are_listed(server, who):
    with pytest.raises(UsageError, match="demo-1 Demo Patient 1, demo-2"):
        open_data(server.url).chart(who)


@pytest.mark.parametrize("who", ["nobody", "..", "../Observation", "x&patient=demo-1", "DEMO-0001,DEMO-0002"])
def test_what_is_typed_stays_a_value(server, who):
    with pytest.raises(DataError, match="no patient"):
        open_data(server.url).chart(who)
    assert all(
        one.path in ("metadata", "Patient", "Patient/nobody") and "patient" not in one.query for one in server.requests
    )


@pytest.mark.parametrize(
    "spoil",
    [
        relink(lambda url: url.rpartition("/")[2]),
        relink(lambda url: "/fhir/" + url.rpartition("/")[2]),
        relink(lambda url: "?" + url.partition("?")[2]),
        lambda body: body.pop("total") and None,
        outcome("information", "informational"),
        outcome("warning", "processing"),
    ],
)
def test_harmless_habits(server, spoil):
    server.spoil = on("Observation", spoil)
    assert ask(server, COUNT).value == 10


def test_other_patients_records_are_left_out(server):
    server.ignored = {"patient"}
    assert ask(server, "How many weights?").evidence == ask(open_data(), "How many weights?").evidence
    assert ask(server, "Does she have asthma?").value is False


@pytest.mark.parametrize("question", [COUNT, ABSENT, "last A1c", "Has her A1c been above 12?"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (on("Observation", (500, {}), page=10), "a later page failed: HTTP 500"),
        (on("Observation", (403, {})), "HTTP 403, forbidden"),
        (on("Observation", (404, {})), "HTTP 404"),
        (on("Observation", (401, {})), "token has expired"),
        (on("Observation", (429, {}, {"Retry-After": "3600"})), "too many requests"),
        (on("Observation", (200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), page=5), "HTML page"),
        (on("Observation", (200, {"resourceType": "OperationOutcome"})), "not a Bundle"),
        (on("Observation", outcome("error", "exception"), page=5), "results are missing"),
        (on("Observation", outcome("warning", "too-costly")), "results are missing"),
        (on("Observation", relink(lambda url: url.replace("from=10", "from=5"))), "in a circle"),
        (on("Observation", lambda body: body.update(link=[])), "counted 103 and sent 5"),
    ],
)
def test_a_partial_chart_gives_no_answer(server, spoil, cause, question):
    server.spoil = spoil
    with pytest.raises(DataError, match=f"Observation .*{cause}"):
        ask(server, question)


def test_a_forbidden_type_stops_only_what_it_could_change(server):
    server.spoil = on("Condition", (403, {}))
    assert ask(server, COUNT).value == 10
    assert ask(server, ABSENT).status == "not_found"
    for question in (
        "Does she have asthma?",
        "How many pneumonias has she had?",
        "Has she had a thoracoscopic sympathectomy?",
    ):
        with pytest.raises(DataError, match="Condition"):
            ask(server, question)


def test_a_type_that_is_not_offered(server):
    def spoil(request, body):
        if request.path == "metadata":
            body["rest"] = [{"resource": [{"type": name} for name in ("Patient", "MedicationRequest")]}]
        return (404, {}) if request.path in ("Condition", "MedicationAdministration") else None

    server.spoil = spoil
    assert ask(server, COUNT).value == 10
    with pytest.raises(DataError, match=r"Condition \(the server does not offer it"):
        ask(server, "Does she have asthma?")
    answer = ask(server, "Is she on warfarin?")
    assert answer.value is False
    assert "Not read: MedicationAdministration" in answer.text


def test_dstu2_has_its_own_types(server):
    server.version = "1.0.2"
    ask(server, "Is she on warfarin?")
    assert {"MedicationOrder", "MedicationRequest"} & {one.path for one in server.requests} == {"MedicationOrder"}


@pytest.mark.parametrize("reply", [(503, {}), (429, {}, {"Retry-After": "7"})])
def test_a_passing_failure_is_retried(server, reply, monkeypatch):
    replies, pauses = [reply], []
    monkeypatch.setattr(time, "sleep", pauses.append)
    server.spoil = on("Observation", lambda _: replies.pop() if replies else None, page=10)
    assert ask(server, COUNT).value == 10
    assert pauses == [7 if reply[0] == 429 else 0]


def test_a_failure_is_not_kept_for_the_next_question(server):
    data, server.spoil = open_data(server.url), on("Observation", (500, {}))
    with pytest.raises(DataError):
        ask(data, COUNT)
    server.spoil = on("Nothing", None)
    assert ask(data, COUNT).value == 10


def test_time_out(server, monkeypatch):
    data, released = open_data(server.url), threading.Event()
    data.chart("demo-1")
    monkeypatch.setitem(client.LIMITS, "attempts", 1)
    monkeypatch.setitem(client.LIMITS, "timeout_seconds", 1)
    server.spoil = on("Observation", lambda _: released.wait(20) and None)
    with pytest.raises(DataError, match="no reply in 1 seconds"):
        ask(server, COUNT)
    released.set()


def needs_category(request, body):
    return (400, {}) if request.path == "Observation" and not {"category", "code"} & request.query.keys() else None


def test_a_server_that_wants_a_category(server):
    del next(one for one in server.by_type["Observation"].values() if "4548-4" in str(one))["category"]
    server.spoil = needs_category
    assert ask(server, COUNT).value == 10
    with pytest.raises(DataError, match="only by category"):
        ask(server, ABSENT)


@pytest.mark.parametrize("way", ["link", "redirect"])
def test_nothing_goes_to_another_origin(server, way):
    with Loopback(DEMO) as other:
        moved = (302, {}, {"Location": f"{other.url}/Observation"})
        server.spoil = on(
            "Observation", relink(lambda url: url.replace(server.url, other.url)) if way == "link" else moved
        )
        with pytest.raises(DataError, match="another origin") as raised:
            ask(server, COUNT, token="secret")
        assert other.requests == []
        assert "secret" not in str(raised.value)


def test_a_redirect_within_the_origin_is_followed(server):
    server.spoil = lambda request, _: (
        (307, {}, {"Location": "?moved=1"}) if request.path == "metadata" and not request.query else None
    )
    assert ask(server, COUNT, token="secret").value == 10
    assert {one.headers["Authorization"] for one in server.requests} == {"Bearer secret"}


def test_an_expired_token_is_read_again_from_its_file(server, tmp_path, monkeypatch):
    (file := tmp_path / "token").write_text("\ufeffBearer old\r\n", encoding="utf-8")
    monkeypatch.setenv("FHIRQA_TOKEN_FILE", str(file))
    chart = open_data(server.url).chart("demo-1")
    file.write_text("new")
    server.spoil = lambda request, _: None if request.headers["Authorization"] == "Bearer new" else (401, {})
    assert Engine().ask(COUNT, chart, DEMO_NOW).value == 10
    assert server.requests[0].headers["Authorization"] == "Bearer old"


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        (["http://fhir.invalid"], "use https"),
        (["https://user:secret@fhir.invalid"], "base URL alone"),
        (["https://a.invalid", "https://b.invalid"], "one server"),
    ],
)
def test_refused_before_any_request(urls, message):
    with pytest.raises(UsageError, match=message) as raised:
        open_data(*urls, credentials=Credentials(token="secret"))
    assert "secret" not in str(raised.value)


def test_a_login_page_is_no_server(server):
    server.spoil = lambda *_: (200, b"<!DOCTYPE html><html>", {"Content-Type": "text/html"})
    with pytest.raises(DataError, match="cannot be read as a FHIR server: it sent an HTML page"):
        ask(server, COUNT)


def test_referenced_medications():
    orders = [
        record("MedicationRequest", name, status="active", medicationReference=ref(f"Medication/{name}"))
        for name in "ab"
    ]
    with Loopback([PATIENT, *orders, medication("a", "Warfarin"), medication("b", "Digoxin")]) as server:
        assert ask(server, "Is she on digoxin?", "p").evidence == ("MedicationRequest/b",)
        server.spoil = on("Medication/b", (403, {}))
        with pytest.raises(DataError, match=r"Medication \(HTTP 403"):
            ask(server, "Is she on digoxin?", "p")


def test_a_store_remembers_what_the_server_withheld(server, tmp_path):
    def one_patient_at_a_time(request, body):
        is_wide = (
            request.path not in ("metadata", "Patient") and "/" not in request.path and "patient" not in request.query
        )
        return (403, {}) if request.path == "AllergyIntolerance" else (400, {}) if is_wide else None

    server.spoil, store = one_patient_at_a_time, tmp_path / "store"
    assert load_store(server.url, out=store).unread == {"AllergyIntolerance: HTTP 403, forbidden": 4}
    assert ask(store, COUNT).value == 10
    with pytest.raises(DataError, match="AllergyIntolerance"):
        ask(store, "Is she allergic to penicillin?")
    server.spoil = on("Observation", (500, {}), page=10)
    with pytest.raises(DataError, match="Observation could not be read"):
        load_store(server.url, out=store)
    server.spoil = on("Nothing", None)
    assert load_store(server.url, out=store).resources == len(DEMO)
    assert ask(store, "Is she allergic to penicillin?").value is True
