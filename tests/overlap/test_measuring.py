import shutil
import signal
import subprocess
import sys

import duckdb
import numpy as np
import pytest

from benchmarks.servers import Loopback
from fhirqa import load_store
from fhirqa.errors import DataError, UsageError
from fhirqa.normalizer.models.encoder import load_encoder
from fhirqa.records.demo import demo_resources
from tests.overlap.builders import attachment, document, fact, run, verdicts, write
from tests.records.builders import amount, bundle, coded, record, ref, text

ICD = "http://hl7.org/fhir/sid/icd-10-cm"


def counts(result, **chosen):
    return [(share.matched, share.total) for share in (result.share(side, **chosen) for side in ("coded", "text"))]


def test_both_directions_and_only_unmodified_mentions(tmp_path):
    note = "Heart attack, a heart attack again. Takes Lasix. Rash. No asthma. Father had gout. History of anemia."
    codes = [
        *map(fact, ("Myocardial infarction", "Asthma", "Gout", "Anemia")),
        fact("Furosemide 40 MG Oral Tablet", "MedicationRequest"),
    ]
    result, rows = run(tmp_path, [document(note), *codes])
    assert {name for name, found in verdicts(rows, "coded").items() if found} == {
        "Myocardial infarction",
        "Furosemide 40 MG Oral Tablet",
        "Anemia",
    }
    assert verdicts(rows, "text") == {"myocardial infarction": True, "furosemide": True, "rash": False}
    assert counts(result) == [(3, 5), (2, 3)]
    assert counts(result, domain="drug") == [(1, 1), (1, 1)]
    assert result.left_out("modified") == {"negated": 1, "other_person": 1, "historical": 1}
    assert [(one.name, one.examples) for one in result.unmatched("text")] == [("rash", [("Rash", "p")])]
    assert verdicts(run(tmp_path, [document(note), *codes], with_history=True)[1], "text")["anemia"]
    assert not verdicts(run(tmp_path, [document(note), *codes], method="paper")[1], "coded")["Anemia"]


def test_opposites_match_only_by_the_papers_method(tmp_path):
    pairs = {
        "Hypothyroidism": "Hyperthyroidism.",
        "Fracture of right wrist": "Left wrist fracture.",
        "Type 1 diabetes mellitus": "Type 2 diabetes.",
        "Family history of breast cancer": "Breast cancer.",
    }
    resources = [
        one for n, (code, note) in enumerate(pairs.items()) for one in (fact(code, of=n), document(note, of=n))
    ]
    for method, expected in (("verified", False), ("paper", True)):
        rows = run(tmp_path, resources, method=method, threshold=0.5)[1]
        assert verdicts(rows, "coded") == dict.fromkeys(pairs, expected)


def test_codes_without_names_and_about_relatives(tmp_path):
    relative = record("FamilyMemberHistory", condition=[{"code": text("Breast cancer")}])
    codes = [fact(coded("J45909", ICD)), fact(coded("77", "urn:local")), relative]
    result, rows = run(tmp_path, [document("Asthma. Her mother had breast cancer."), *codes])
    assert verdicts(rows, "coded") == {
        "Unspecified asthma, uncomplicated": True,
        "urn:local|77": False,
        "Family history of Breast cancer": True,
    }
    assert "Without a name, so matched only by code: 1 × coded event." in result.warnings()


def test_the_papers_vectors(tmp_path, cache):
    (vocab := tmp_path / "v.csv").write_text("system,code,term\ns,1,sugar level\ns,1,glycemia\n")
    resources = [document("Glycemia and gout."), fact("Glucose", "Observation", valueQuantity=amount(7.5, "mmol/L"))]
    _, rows = run(tmp_path, resources, method="paper", vocab=[vocab])
    first, second, measured = load_encoder().encode(["sugar level", "glycemia", "Glucose 7.5 mmol/L"])
    cosine = (first + second) @ measured / np.linalg.norm(first + second)
    assert [float(row["similarity"]) for row in rows] == pytest.approx([cosine] * 2, abs=1e-4)


def visit(own_id, day, **more):
    return record("Encounter", own_id, period={"start": day}, **more)


def test_visits_windows_cohorts_and_domain_thresholds(tmp_path):
    resources = [
        visit("a", "2020-01-01"),
        visit("ward", "2020-01-01", partOf=ref("Encounter/a")),
        visit("b", "2020-06-01"),
        document("Asthma and anemia.", visit="a"),
        fact("Asthma", visit="ward"),
        fact(coded("J45.40", ICD, display="Moderate persistent asthma"), visit="b"),
        fact("Anemia", onsetDateTime="2020-01-04"),
    ]
    result, rows = run(tmp_path, resources, by="visit", cohorts=["icd10|J45*", "asthma", "gout"])
    assert counts(result) == [(1, 2), (1, 2)]
    assert counts(result, by="record") == [(3, 3), (2, 2)]
    assert {row["group"] for row in rows} == {"Encounter/a", "Encounter/b"}
    assert [counts(result, cohort=one)[0] for one in result.cohorts] == [(0, 1), (1, 2), (0, 0)]
    assert [warning[:14] for warning in result.warnings()] == ["Outside visits", "No coded event"]
    assert [counts(run(tmp_path, resources, by="visit", window=days)[0])[0] for days in (2, 3)] == [(1, 2), (2, 3)]
    assert counts(run(tmp_path, resources, method="paper", domain_thresholds={"condition": 1})[0])[0] == (0, 3)


def crowd(count=40):
    """Each third patient's note has their code."""
    notes = (document("Gout. Rash." if n % 3 else "Asthma.", f"d{n}", of=f"p{n}") for n in range(count))
    return [*notes, *(fact("Asthma", of=f"p{n}") for n in range(count))]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    result, rows = run(tmp_path_factory.mktemp("alone"), crowd(), jobs=1)
    return result, (result.to_json(), result.pairs(), rows)


def whole(result, rows):
    return result.to_json(), result.pairs(), rows


def test_the_interval_is_that_of_patients(alone):
    share = alone[0].share("coded")
    error = 1.96 * (0.35 * 0.65 / 40) ** 0.5
    assert (share.matched, share.total) == (14, 40)
    assert share.interval == pytest.approx((0.35 - error, 0.35 + error), abs=0.03)
    assert alone[0].spread("text", "record").quartiles == (1, 2, 2)


def test_processes_give_the_same(tmp_path, alone):
    assert whole(*run(tmp_path, crowd(), jobs=2)) == alone[1]
    assert [path.suffix for path in (tmp_path / "work").iterdir()] in ([], [".lock"])


def test_a_cluster_gives_the_same(tmp_path, alone):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        assert whole(*run(tmp_path, crowd(), scheduler=cluster.scheduler_address)) == alone[1]


KILLED = """
import os, signal, sys
from fhirqa.overlap.study.measuring import OverlapOptions, measure_overlap
def progress(step, done, total):
    if step == "Patients compared" and done:
        os.kill(os.getpid(), signal.SIGKILL)
measure_overlap(sys.argv[1], options=OverlapOptions(work=sys.argv[2], jobs=1), out=sys.argv[2], progress=progress)
"""


def test_a_killed_run_resumes_unless_the_data_has_changed(tmp_path, alone):
    data, work = write(tmp_path / "data.ndjson", crowd()), tmp_path / "work"
    assert subprocess.run([sys.executable, "-c", KILLED, data, work], check=False).returncode == -signal.SIGKILL
    assert {path.stat().st_mode & 0o777 for path in work.iterdir() if path.is_dir()} == {0o700}
    shutil.copytree(work, tmp_path / "left")
    result, rows = run(tmp_path, data, jobs=1)
    assert (result.resumed_batches, whole(result, rows)) == (1, alone[1])
    shutil.copytree(tmp_path / "left", work, dirs_exist_ok=True)
    result, _ = run(tmp_path, crowd(3), jobs=1)
    assert (result.resumed_batches, result.share("coded").total) == (0, 3)


def test_files_stores_and_servers_agree(tmp_path):
    resources = [one for one in demo_resources() if one["id"].startswith("demo-2")]
    resources += [{"resourceType": "Binary", "id": "b", **attachment("Scabies.")}]
    resources += [document([{"url": "Binary/b"}], of="demo-2")]
    rows = run(tmp_path, resources)[1]
    assert "scabies" in verdicts(rows, "text")
    load_store(tmp_path / "data.ndjson", out=tmp_path / "store")
    assert run(tmp_path, tmp_path / "store")[1] == rows
    with Loopback(resources, page_size=100) as server:
        assert run(tmp_path, server.url)[1] == rows


def test_each_bundle_keeps_its_own_binaries_and_drugs(tmp_path):
    def own(patient, name):
        order = record("MedicationRequest", of=f"Patient/{patient}", medicationReference=ref("Medication/1"))
        shared = [
            {"resourceType": "Binary", "id": "1", **attachment(name)},
            {"resourceType": "Medication", "id": "1", "code": text(name)},
        ]
        return bundle(*shared, order, document([{"url": "Binary/1"}], of=patient))

    nobodys = document("Gout.") | {"subject": None}
    result, rows = run(tmp_path, [own("a", "warfarin"), own("b", "aspirin"), nobodys])
    assert {(row["patient"], row["name"], row["matched"]) for row in rows} == {
        ("a", "warfarin", "true"),
        ("b", "aspirin", "true"),
    }
    assert result.left_out("unread") == {"document that belongs to no patient": 1}


OMOP = {
    "PERSON": "person_id,gender_concept_id,year_of_birth\n1,8532,1970\n",
    "CONCEPT": "concept_id,concept_name,domain_id,vocabulary_id,concept_code\n5,Asthma,Condition,SNOMED,195967001\n"
    "6,Body weight,Measurement,LOINC,29463-7\n7,kilogram,Unit,UCUM,kg\n",
    "VISIT_OCCURRENCE": "visit_occurrence_id,person_id,visit_start_date\n9,1,2020-06-01\n",
    "CONDITION_OCCURRENCE": "person_id,condition_concept_id,visit_occurrence_id,condition_source_value\n"
    "1,5,9.0,\n1,0,9,Gout\n",
    "MEASUREMENT": "person_id,measurement_concept_id,value_as_number,unit_concept_id,visit_occurrence_id\n"
    "1,6,70.5,7,9\n",
    "NOTE": "note_id,person_id,note_date,note_text,visit_occurrence_id\n"
    '1,1,2020-06-01,"Asthma, ""mild"".\nRash.",9\n2,1,2020-06-01,,9\n',
}


def omop(folder, **changes):
    (folder := folder / "omop").mkdir()
    for table, content in (OMOP | changes).items():
        if content:
            (folder / f"{table}.csv").write_text(content)
    return folder


@pytest.mark.parametrize("as_parquet", [False, True])
def test_omop(tmp_path, as_parquet):
    folder = omop(tmp_path)
    for path in list(folder.iterdir()) if as_parquet else ():
        duckdb.read_csv(str(path), header=True).write_parquet(str(path.with_name(f"{path.stem.lower()}.parquet")))
        path.unlink()
    result, rows = run(tmp_path, folder, by="visit")
    assert verdicts(rows, "coded") == {"Asthma": True, "Gout": False, "Body weight 70.5 kg": False}
    assert verdicts(rows, "text") == {"asthma": True, "rash": False}
    assert result.left_out("unread") == {"note without text": 1}
    assert (result.spread("age", "visit").total, result.spread("female", "visit").total) == (50, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CONCEPT": ""}, "needs its CONCEPT table"),
        ({"NOTE": "person_id,words\n1,secret\n"}, "names no column note_text"),
        ({"NOTE": "person_id,note_text,note_date\n1,secret,01/02/2020\n"}, "'01/02/2020' is not written as YYYY-MM-DD"),
        ({"NOTE": "person_id,note_text\n1,fine\n1,secret,more\n"}, "NOTE.csv"),
    ],
)
def test_bad_omop_is_named_and_leaves_nothing(tmp_path, changes, cause):
    with pytest.raises(DataError, match=cause) as raised:
        run(tmp_path, omop(tmp_path, **changes))
    assert "secret" not in str(raised.value)
    assert not any(path.is_dir() for path in (tmp_path / "work").iterdir())


def test_published_omop_tables(tmp_path, shared):
    result, _ = run(tmp_path, shared / "data/records/omop-eunomia", jobs=1)
    assert result.share("coded", domain="condition").total == 470
    assert any("have no note" in warning for warning in result.warnings())


def test_a_threshold_belongs_to_its_encoder(tmp_path):
    with pytest.raises(UsageError, match="no threshold is known for some/model"):
        run(tmp_path, [], encoder="some/model")


def test_another_encoder_matches_across_languages(tmp_path, cache):
    (vocab := tmp_path / "v.csv").write_text("system,code,term,domain\ns,1,hoofdpijn,condition\ns,2,hoest,condition\n")
    resources = [document("Hij heeft hoofdpijn, maar geen hoest."), fact("Headache"), fact("Cough")]
    _, rows = run(
        tmp_path, resources, vocab=[vocab], encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
    assert verdicts(rows, "coded") == {"Headache": True, "Cough": False}
