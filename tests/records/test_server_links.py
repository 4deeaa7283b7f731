"""Patients whom a server has merged."""

import pytest

from benchmarks.servers import Loopback
from fhirqa import Engine, open_data
from tests.records.builders import PATIENT, observation, ref

COUNT = "count(lambda x.has_concept(x, 'Glucose'))"
NEW, OLD = (PATIENT | {"id": one, "identifier": [{"system": "urn:mrn", "value": f"{one}-1"}]} for one in ("p", "q"))
RESULTS = [observation("a"), observation("b", 6, of="Patient/q")]


def linked(patient, kind, other):
    return patient | {"link": [{"type": kind, "other": other}]}


def refuse_to_list(request, _):
    return (400, {}) if request.path == "Patient" and not request.query.keys() - {"_count"} else None


@pytest.mark.parametrize(
    ("people", "names"),
    [
        ([linked(NEW, "replaces", ref("Patient/q")), OLD], ["p", "q", "Ada Quill"]),
        ([NEW, linked(OLD, "replaced-by", ref("Patient/p"))], ["p", "q", "q-1", "Ada Quill"]),
        ([NEW, linked(OLD, "replaced-by", {"identifier": NEW["identifier"][0]})], ["q"]),
    ],
)
def test_linked_patients_are_one(people, names):
    with Loopback([*people, *RESULTS]) as server:
        assert [one.id for one in open_data(server.url).patients] == ["p"]
        server.spoil = refuse_to_list
        for who in names:
            chart = open_data(server.url).chart(who)
            assert (chart.patient.id, Engine().run(COUNT, chart).value) == ("p", 2)


@pytest.mark.parametrize("target", ["Patient/gone", "urn:uuid:gone"])
def test_a_chart_whose_successor_cannot_be_read_is_partial(target):
    with Loopback([linked(NEW, "replaced-by", ref(target)), *RESULTS]) as server:
        server.spoil = refuse_to_list
        assert Engine().run(COUNT, open_data(server.url).chart("p")).status == "ambiguous"


def test_a_server_may_refuse_the_search_for_links():
    with Loopback([linked(NEW, "replaces", ref("Patient/q")), OLD, *RESULTS]) as server:
        server.spoil = lambda request, _: (400, {}) if "link" in request.query else None
        assert Engine().run(COUNT, open_data(server.url).chart("p")).value == 2
