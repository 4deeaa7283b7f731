import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from fhirqa.overlap.study.pairs import band_of, read_pairs, write_pairs
from tests.overlap.builders import attachment, document, fact, matches, write


def test_the_demo(qa, tmp_path):
    figures = json.loads(qa("overlap", "--by", "visit", "--out", tmp_path, "--json").stdout)
    rows = matches(tmp_path)
    for side, key in (("coded", "coded_in_text"), ("text", "text_in_coded")):
        own = [row["matched"] == "true" for row in rows if row["side"] == side]
        assert 0 < figures[key]["matched"] == sum(own) < figures[key]["total"] == len(own)
        assert sum(one[key]["matched"] for one in figures["by_domain"].values()) == sum(own)
    assert all((row["matched"] == "true") == (float(row["similarity"]) >= figures["threshold"]) for row in rows)
    assert figures["written_never_coded"][0]["name"] == "fatigue"
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r"Figure (\d+)\.", page) == [str(number) for number in range(1, 9)]
    parts = "This report measures", "Written but never coded", "Coded but never written", "<dt>Match", "Figure 1."
    assert sorted(parts, key=page.index) == list(parts)
    assert all("asthma" in one["name"].lower() and one["code"] in page for one in figures["cohorts"]["asthma"]["codes"])
    assert page.count("<svg") == 3
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_text_stays_text_and_unread_notes_are_told(qa, tmp_path):
    pdf = document([attachment("%PDF", "application/pdf")], "pdf")
    data = write(tmp_path / "d.json", [document("Rash <script>x</script> seen"), pdf, fact("=1+1 [red]<img src=x>")])
    result = qa("overlap", "--data", data, "--out", tmp_path)
    assert "=1+1 [red]<img src=x>" in result.stdout
    assert result.stderr == "Notes that could not be read: 1 × attachment of type application/pdf.\n"
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "application/pdf" in page
    assert re.findall(r"Figure \d+\. \w+ \w+", page)[:2] == ["Figure 1. Matched anywhere", "Figure 2. The shares"]
    assert "Cohorts" not in page
    assert "<script" not in page and "<img" not in page
    assert matches(tmp_path)[0]["name"].startswith("'=")


def test_a_cohort_is_a_phrase_or_a_population_question(qa, tmp_path):
    people = [{"resourceType": "Patient", "id": one, "gender": one} for one in ("female", "male")]
    resources = [*people, *(fact("Asthma", of=one["id"]) for one in people), document("Asthma.", of="female")]
    cohorts = "--cohort", "asthma", "--cohort", "Which women have asthma?"
    result = qa("overlap", "--data", write(tmp_path / "d.json", resources), *cohorts, "--jobs", "1", "--json")
    found = json.loads(result.stdout)["cohorts"].values()
    assert [(one["patients"], one["coded_in_text"]["share"]) for one in found] == [(2, 0.5), (1, 1)]
    assert [[code["name"] for code in one["codes"]] for one in found] == [["Asthma"], ["Asthma"]]


def test_sample_label_calibrate_and_use(qa, tmp_path):
    file, saved = tmp_path / "pairs.csv", tmp_path / "t.json"
    qa("overlap", "sample", "--out", file, "--method", "paper")
    pairs = read_pairs(file)
    cells = Counter((one.by, one.side, one.domain, band_of(one.similarity)) for one in pairs)
    assert max(cells.values()) == 5
    assert len({frozenset((one.concept.lower(), one.best_match.lower())) for one in pairs}) == len(pairs)
    assert all(one.concept.lower() != one.best_match.lower() for one in pairs)
    assert set(range(35, 90, 5)) <= {cell[3] for cell in cells} <= set(range(35, 105, 5))
    assert qa("overlap", "sample", "--out", file).exit_code == 2
    assert qa("overlap", "calibrate", file).exit_code == 1
    write_pairs(file, [replace(one, similar=one.similarity >= 0.5) for one in pairs])
    chosen = json.loads(qa("overlap", "calibrate", file, "--out", saved, "--json").stdout)
    assert (chosen["threshold"], chosen["origin"]) == (0.5, f"calibrated on {len(pairs)} labelled pairs")
    data = write(tmp_path / "d.json", [fact("Gout")])
    used = qa(
        "overlap", "--data", data, "--thresholds", saved, "--method", "paper", "--threshold", "drug=0.9", "--json"
    )
    assert [json.loads(used.stdout)[key] for key in ("threshold", "domain_thresholds")] == [0.5, {"drug": 0.9}]
    refused = qa("overlap", "--thresholds", saved)
    assert (refused.exit_code, "is calibrated for" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--threshold", "65"], 2, "between 0 and 1"),
        (["--threshold", "high"], 2, "takes a number"),
        (["--threshold", "pills=0.5"], 2, "not a domain"),
        (["--window", "-1"], 2, "--window"),
        (["--language", "nl"], 2, "give --vocab"),
        (["--cohort", " "], 2, "a cohort is"),
        (["--data", "x", "sample"], 2, "options go after"),
        (["--data", "nowhere"], 1, "no such file"),
        (["--vocab", "nowhere"], 1, "no such vocabulary"),
    ],
)
def test_wrong_calls(qa, arguments, status, cause):
    result = qa("overlap", *arguments)
    assert (result.exit_code, cause in result.stderr) == (status, True)
