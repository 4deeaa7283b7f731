import zipfile

import pytest

from fhirqa.errors import DataError
from fhirqa.mapper.loinc import index as indexing
from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.terms import Term


def test_the_release_zip(tmp_path, table):
    with zipfile.ZipFile(path := tmp_path / "Loinc_2.80.zip", "w") as archive:
        archive.writestr("AccessoryFiles/PanelsAndForms/Loinc.csv", "LOINC_NUM,LONG_COMMON_NAME\n1-8,Other\n")
        archive.write(table, "LoincTable/Loinc.csv")
    assert LoincIndex.open(path).get("8302-2").name == "Body height"


def test_a_table_of_parts_alone(file):
    rows = "2345-7,Glucose,MCnc,Pt,Ser/Plas\n14749-6,Glucose,SCnc,Pt,Ser/Plas\n15077-1,Glucose,SRat,24H,Urine\n"
    mapper = Mapper(LoincIndex.open(file("parts.csv", f"LOINC_NUM,COMPONENT,PROPERTY,TIME_ASPCT,SYSTEM\n{rows}")))
    found = mapper.suggest([Term("glucose", units=units) for units in ("mg/dL", "mmol/L", "mmol/d")])
    assert [one.best.code for one in found] == ["2345-7", "14749-6", "15077-1"]


@pytest.mark.parametrize("rank", ["50", "50.0", '"1,500"'])
def test_ranks_settle_a_tie(file, rank):
    path = file(
        "ranked.csv", f"LOINC_NUM,LONG_COMMON_NAME,COMMON_TEST_RANK\n1-8,Zinc in Serum,0\n2-6,Zinc in Serum,{rank}\n"
    )
    assert Mapper(LoincIndex.open(path)).search("zinc")[0].code == "2-6"


def test_the_cache_is_used_renewed_and_mended(file, cache, monkeypatch):
    path = file("l.csv", "LOINC_NUM,LONG_COMMON_NAME\n1-8,First\n")
    LoincIndex.open(path)
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "read_entries", None)
        assert LoincIndex.open(path).get("1-8").name == "First"
    (kept,) = cache.glob("**/texts.npy")
    kept.write_bytes(kept.read_bytes()[:130])
    assert LoincIndex.open(path).get("1-8").name == "First"
    assert LoincIndex.open(file("l.csv", "LOINC_NUM,LONG_COMMON_NAME\n1-8,Second\n")).get("1-8").name == "Second"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "a,b\n1,2\n", "no code column.*loinc.org"),
        ("l.csv", "LOINC_NUM,CLASS\n1-8,CHEM\n", "line 1: no name column.*LONG_COMMON_NAME"),
        ("l.csv", "LOINC_NUM,LONG_COMMON_NAME\n1-8,\n", "line 2: a row needs.*loinc.org"),
        ("l.csv", "LOINC_NUM,LONG_COMMON_NAME\n", "holds no codes"),
        ("l.csv", "LOINC_NUM,LONG_COMMON_NAME\nAug-20,AST\n", "line 2: 'Aug-20' is not a LOINC code.*date"),
        ("l.zip", "text", "not a readable zip"),
    ],
)
def test_errors(file, name, text, message):
    with pytest.raises(DataError, match=message):
        LoincIndex.open(file(name, text))
