from collections import Counter

import duckdb
import pytest

from fhirqa.errors import DataError
from fhirqa.records.omop.tables import load_table, read_concepts
from fhirqa.records.population import gather

ROWS = [("1", 'Asthma, "mild".\r\nRash.', None), ("2", "Ménière", None)]
HEADER, FIRST, SECOND = "person_id,note_text", '1,"Asthma, ""mild"".\r\nRash."', "2.0,Ménière"


def loaded(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    with duckdb.connect() as database:
        load_table(database, folder, "note", ["person_id", "note_text"], ["note_date"])
        return database.execute("FROM note").fetchall()


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\r\n{FIRST}\n{SECOND}\r",
        f"\ufeff{HEADER}\n{FIRST}\n   \n,\n{SECOND}",
        f"Exported notes\n\nPerson ID,NOTE TEXT\n{FIRST}\n{SECOND}\n",
    ],
    ids=["mixed line ends", "blank rows", "title"],
)
def test_as_people_save_them(tmp_path, text):
    assert loaded(tmp_path, {"NOTE.csv": text}) == ROWS


def test_each_part_has_its_own_header(tmp_path):
    assert (
        loaded(tmp_path, {"note/1.csv": f"{HEADER}\n{FIRST}", "note/2.csv": "note_text;person_id\nMénière;2"}) == ROWS
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{HEADER}\n1,"secret\n2,"another patient"\n', "line 2: a quote is not closed"),
        (f"{HEADER}\n1,one line\nand a secret\n", "line 3: 1 cells under 2 headings"),
        (f"{HEADER}\n1.23457E+11,secret\n", "person_id has numbers such as 1.2E.11, which may have lost digits"),
        ("1,secret\n", "its header names no column person_id"),
    ],
)
def test_a_broken_table_is_refused_unquoted(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause) as raised:
        loaded(tmp_path, {"NOTE.csv": text})
    assert "secret" not in str(raised.value)


def test_a_note_that_is_too_long_is_counted(tmp_path):
    (tmp_path / "CONCEPT.csv").write_text("concept_id,concept_name,domain_id,vocabulary_id,concept_code\n")
    (tmp_path / "NOTE.csv").write_text(f"{HEADER}\n1,{'a' * 1_000_001}\n1,Gout.\n")
    (work := tmp_path / "work").mkdir()
    (chart,) = gather([str(tmp_path)], work, None, lambda _: None).charts(0, Counter(), None)
    assert [note.text for note in chart.notes().notes] == ["Gout."]
    assert chart.notes().unread == {"note of over 1,000,000 characters": 1}


@pytest.mark.parametrize("missing", ["NULL", "\\N", "NA"])
def test_missing_values_as_databases_and_r_write_them(tmp_path, missing):
    (tmp_path / "m.csv").write_text(f"person_id,visit_id,value_as_number,a_source_value\n1,{missing},{missing},NA\n")
    with duckdb.connect() as database:
        load_table(database, tmp_path, "m", ["person_id"], ["visit_id", "value_as_number", "a_source_value"])
        assert database.execute("FROM m").fetchall() == [("1", None, None, "NA")]


def test_athena_after_an_edit(tmp_path):
    text = 'concept_id\tconcept_name\tdomain_id\tvocabulary_id\tconcept_code\r\n1\t"Gout\tCondition\tX\t7\r\n  \n'
    (path := tmp_path / "CONCEPT.csv").write_bytes(f"{text}2\tRash\tCondition\tX\t8\n".encode())
    assert [(code, names) for _, code, _, _, names in read_concepts(tmp_path)] == [("7", ['"Gout']), ("8", ["Rash"])]
    path.write_bytes(f"{text}2\tRash\tmild\tCondition\tX\t8\n".encode())
    with pytest.raises(DataError, match="a row has 6 cells under 5 headings"):
        list(read_concepts(tmp_path))


def test_a_comparator_is_kept_and_a_history_is_about_its_value(tmp_path):
    concepts = [
        "concept_id,concept_name,domain_id,vocabulary_id,concept_code",
        "1,Troponin,Measurement,LOINC,6598-7",
        "2,History of event,Observation,OMOP Extension,OMOP5165859",
        "3,Family history of clinical finding,Observation,SNOMED,416471007",
        "4,Gout,Condition,SNOMED,90560007",
    ]
    (tmp_path / "CONCEPT.csv").write_text("\n".join(concepts))
    header = "person_id,measurement_concept_id,operator_concept_id,value_as_number"
    (tmp_path / "MEASUREMENT.csv").write_text(f"{header}\n1,1,4171756,0.01\n")
    header = "person_id,observation_id,observation_concept_id,value_as_concept_id"
    (tmp_path / "OBSERVATION.csv").write_text(f"{header}\n1,1,2,4\n1,2,3,4\n")
    (work := tmp_path / "work").mkdir()
    (chart,) = gather([str(tmp_path)], work, None, lambda _: None).charts(0, Counter(), None)
    assert [(one.kind, one.concept.name, str(one.value)) for one in chart.events] == [
        ("observation", "Troponin", "<0.01"),
        ("condition", "Gout", "None"),
        ("family_history", "Gout", "None"),
    ]
