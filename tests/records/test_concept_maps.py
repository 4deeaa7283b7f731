import json

import pytest
from fhir.resources.R4B.conceptmap import ConceptMap as Validator

from fhirqa.errors import DataError
from fhirqa.records.fhir.concept_maps import TEXT_SYSTEM, ConceptMap, Link, concept_map_resource
from fhirqa.records.model.chart import Event, Kind
from fhirqa.records.model.concept import Concept

LAB = "http://lab.example/codes"
SODIUM = "2951-2", "Sodium in Serum"
LINKS = [
    Link(LAB, "NA1", "NAT", *SODIUM, is_approved=True),
    Link(LAB, "K1", "KAL", "2823-3", "Potassium in Serum"),
    Link(LAB, "X1", "Comment", comment="not a test"),
    Link(LAB, "TWO", "Both", *SODIUM, is_approved=True),
    Link(LAB, "TWO", "Both", "2823-3", "Potassium in Serum", is_approved=True),
    Link(TEXT_SYSTEM, "natrium", "natrium", *SODIUM, is_approved=True),
    Link("", "17", "Na", *SODIUM, is_approved=True),
]


def read(tmp_path, resource):
    (path := tmp_path / "map.json").write_text(json.dumps(resource))
    return ConceptMap.read(path)


def event(codes=(), names=(), qualifiers=(), kind=Kind.OBSERVATION, parts=()):
    return Event("Observation/1", kind, Concept(tuple(codes), tuple(names), tuple(qualifiers)), parts=parts)


@pytest.fixture
def mappings(tmp_path):
    return read(tmp_path, concept_map_resource(LINKS))


def test_it_validates():
    assert len(Validator.model_validate(concept_map_resource(LINKS)).group) == 3


@pytest.mark.parametrize("local", [event([f"{LAB}|NA1"], ["NAT"]), event([], ["Natrium"]), event(["x|17"], ["NA"])])
def test_approved_mappings_apply(mappings, local):
    mapped = mappings.apply(local).concept
    assert mapped == Concept((*local.concept.codes, "loinc|2951-2"), (*local.concept.names, "Sodium in Serum"))


@pytest.mark.parametrize(
    "local",
    [
        event([f"{LAB}|K1"], ["KAL"]),
        event([f"{LAB}|TWO"]),
        event(["other|NA1"], ["NAT"]),
        event(["x|17"], ["Urea"]),
        event([], ["Natrium"], ["Urine"]),
        event([], ["Natrium"], kind=Kind.PRESCRIPTION),
        event([f"{LAB}|NA1", "loinc|2947-0"]),
    ],
)
def test_nothing_else_is_touched(mappings, local):
    assert mappings.apply(local) is local


def test_parts_at_any_depth(mappings):
    panel = mappings.apply(event(names=["Panel"], parts=(event(parts=(event([f"{LAB}|NA1"]),)),)))
    assert "loinc|2951-2" in panel.parts[0].parts[0].concept.codes


def test_what_is_not_used_is_counted(mappings):
    assert mappings.skipped == {
        "mapping that is only suggested, or not equivalent": 1,
        "local code with no mapping": 1,
        "local code mapped to several LOINC codes": 1,
    }


def test_r5_drafts_and_conditions(tmp_path):
    resource = concept_map_resource(LINKS[:1])
    target = resource["group"][0]["element"][0]["target"][0]
    target["relationship"] = target.pop("equivalence")
    assert len(read(tmp_path, resource).targets) == 1
    with pytest.raises(DataError, match="status is not active"):
        read(tmp_path, resource | {"status": "draft"})
    target["dependsOn"] = [{"attribute": "specimen", "valueString": "serum"}]
    with pytest.raises(DataError, match="depends on another element"):
        read(tmp_path, resource)
    with pytest.raises(DataError, match="holds no ConceptMap"):
        read(tmp_path, {"resourceType": "Patient"})


@pytest.mark.parametrize("uri", ["http://loinc.org", "http://loinc.org/vs"])
def test_the_map_may_name_loinc_for_its_groups(tmp_path, uri):
    resource = concept_map_resource(LINKS[:1]) | {"targetUri": uri}
    del resource["group"][0]["target"]
    assert "loinc|2951-2" in read(tmp_path, resource).apply(event([f"{LAB}|NA1"])).concept.codes
