import pytest

from benchmarks.servers import Loopback
from fhirqa import load_store, open_data
from fhirqa.records.fhir.concept_maps import Link, concept_map_resource
from tests.overlap.builders import attachment, document, write
from tests.records.builders import PATIENT, bundle, coded, load, record, ref, text


def read(*resources):
    found = load(*resources).chart("p").notes()
    return [note.text for note in found.notes], dict(found.unread)


def binary(content, own_id="b", **more):
    return {"resourceType": "Binary", "id": own_id, **attachment(content), **more}


@pytest.mark.parametrize(
    ("content", "kind", "expected"),
    [
        ("Ménière".encode("latin-1"), "text/plain; charset=ISO-8859-1", "Ménière"),
        ("<style>p{}</style><h1>ROS</h1><p>No\n <b>fever</b> &amp; <s>rash</s></p>", "text/html", "ROS\nNo fever &"),
        ("<table><tr><td>Cough</td><td>No</td></tr></table><ul><li>gout</li></ul>", "TEXT/HTML", "Cough\tNo\n- gout"),
        (r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}No {\b fever}\par M\'e9ni\'e8re}", "application/rtf", "No fever\nMénière"),
    ],
)
def test_formats(content, kind, expected):
    assert read(document([attachment(content, kind)])) == ([expected], {})


@pytest.mark.parametrize(
    ("attachments", "reason"),
    [
        ([attachment("%PDF", "application/pdf")], "attachment of type application/pdf"),
        ([attachment("%PDF-1.4")], "attachment that is not text"),
        ([attachment(b"\xe9t\xe9")], "attachment that is not in its declared character set, or UTF-8"),
        ([{"data": "no fever!"}], "attachment that is not base64"),
        ([attachment("a" * 1_000_001)], "note of over 1,000,000 characters"),
        ([attachment(" ")], "empty attachment"),
        ([{"url": "Binary/gone"}], "attachment whose URL leads to no Binary in the data"),
        ([{"url": "Binary/theirs"}], "attachment whose Binary is another patient's"),
        ([{"title": "x"}], "attachment with neither data nor a URL"),
        ([], "document without an attachment"),
    ],
)
def test_what_cannot_be_read_is_counted(attachments, reason):
    assert read(document(attachments), binary("x", "theirs", securityContext=ref("Patient/q"))) == ([], {reason: 1})


def test_one_document_in_several_formats_or_resources_is_one_note():
    formats = [attachment("%PDF", "application/pdf"), attachment("<p>Gout.</p>", "text/html"), attachment("Gout.\n")]
    report = record("DiagnosticReport", presentedForm=formats[1:2], code=text("Note"))
    assert read(document(formats, visit="v"), report) == (["Gout.\n"], {})


def test_the_same_words_at_another_visit_are_another_note():
    assert read(document("Gout.", "a", visit="1"), document("Gout.", "b", visit="2"))[0] == ["Gout."] * 2


def test_note_fields_and_withdrawn_documents():
    data = load(
        record("Condition", code=text("Gout"), note=[{"text": "Left toe."}], encounter=ref("Encounter/v")),
        document("Wrong patient.", status="entered-in-error"),
        document("First draft.", "a", status="superseded"),
        document(
            "Older.", "b", status="superseded", relatesTo=[{"code": "replaces", "target": ref("DocumentReference/a")}]
        ),
    )
    assert [(one.text, one.encounter) for one in data.chart("p").notes().notes] == [
        ("Left toe.", "Encounter/v"),
        ("Older.", ""),
    ]
    assert data.skipped == {"document that is replaced or entered in error": 2}


def test_a_binary_may_be_contained_or_in_the_bundle():
    inside = document([{"url": "#b"}], "a", contained=[binary("One.")])
    beside = bundle(("urn:uuid:9", binary("Two.")), document([{"url": "urn:uuid:9"}]))
    assert read(inside, beside) == (["One.", "Two."], {})


@pytest.mark.parametrize("wide_searches", [True, False])
def test_servers_and_their_stores_give_the_same_notes(tmp_path, wide_searches):
    resources = [PATIENT, binary("One."), document([{"url": "Binary/b"}], "a"), document("Two.", "c")]
    resources += [document([{"url": "Binary/gone"}], "d")]
    with Loopback(resources) as server:
        server.by_type["DocumentReference"]["e"] = document([{"url": f"{server.url}/../other/Binary/b"}], "e")
        if not wide_searches:
            server.spoil = lambda request, _: (
                (400, {}) if request.path == "DocumentReference" and "patient" not in request.query else None
            )
        direct = open_data(server.url).chart("p").notes()
        load_store(server.url, out=tmp_path / "store")
    assert open_data(tmp_path / "store").chart("p").notes() == direct
    assert ([one.text for one in direct.notes], direct.unread.total()) == (["One.", "Two."], 2)


def test_documents_that_a_server_withholds_are_counted(tmp_path):
    with Loopback([PATIENT]) as server:
        server.spoil = lambda request, _: (403, {}) if request.path == "DocumentReference" else None
        load_store(server.url, out=tmp_path / "store")
    (reason,) = open_data(tmp_path / "store").chart("p").notes().unread
    assert "withheld (HTTP 403" in reason


def test_a_concept_map_gives_local_tests_their_codes(tmp_path):
    mappings = concept_map_resource([Link("urn:lab", "K", "Pot", "2823-3", "Potassium", is_approved=True)])
    data = write(
        tmp_path / "data.ndjson", [PATIENT, record("Observation", code=coded("K", "urn:lab"), valueString="4")]
    )
    (event,) = open_data(data, concept_map=write(tmp_path / "map.json", [mappings])).chart("p").events
    assert event.concept.codes == ("urn:lab|K", "loinc|2823-3")
