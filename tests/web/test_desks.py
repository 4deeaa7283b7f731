import json
from urllib.parse import urlencode

import pytest

from fhirqa.mapper.review.sheet import read_review
from fhirqa.overlap.study.pairs import read_pairs
from tests.web.samples import found, review_of

SCORED = """term,volume,review status,loinc,decided by,suggested loinc,score,reason,alternatives
Iron Stain,5,suggested,2345-7,,2345-7,0.2,why,2823-3 Potassium (0.10)
Potassium,900,suggested,2823-3,,2823-3,0.95,why,
K,80,approved,2823-3,its score,2823-3,0.99,why,
Na,,approved,2951-2,Ann,2823-3,0.97,why,
Odd,15,suggested,99999-9,,99999-9,0.99,why,
"""


def shown(client, path, **query):
    at, key = found('data-(?:place|key)="(.*?)"', client.get(path, params=query))
    return {"at": at, "key": key}


@pytest.fixture
def sheet(files):
    (files / "review.csv").write_text(SCORED)
    return files / "review.csv"


@pytest.fixture
def mappings(client_of, sheet):
    return client_of(review=review_of(sheet))


def test_a_label_can_be_cleared_and_never_lands_on_another_pair(client_of, files):
    client = client_of(pairs=files / "pairs.csv")
    pair = shown(client, "/pairs/desk")

    def label(seen, similar, **others):
        return client.post("/pairs/desk", json=pair | {"seen": seen, "similar": similar} | others)

    assert "1 of 3 labelled" in label("none", "no").text
    assert [label("none", one).status_code for one in ("yes", "no")] == [409, 200]
    assert "First has just labelled" in label("none", "yes").text and ",first" in (files / "pairs.csv").read_text()
    nameless = client.post("/pairs/desk", json=pair | {"seen": "no", "similar": "yes"}, headers={"cookie": ""})
    assert "give your name" in nameless.text
    label("no", "none")
    assert {one.similar for one in read_pairs(files / "pairs.csv")} == {None}
    assert label("none", "no", key="gone").status_code == 409


def test_decisions(mappings, sheet):
    def decide(action, **others):
        response = mappings.post(
            "/mappings/desk", json=shown(mappings, "/mappings/desk", at=1) | {"action": action} | others
        )
        row = read_review(sheet)[1]
        return response.status_code, row.status, row.loinc, row.chance, row.decider, row.comment

    stale = shown(mappings, "/mappings/desk", at=1)
    assert decide("approve", code="9999-9") == (400, "suggested", "2823-3", 0.95, "", "")
    assert decide("comment", comment="=urine?") == (200, "suggested", "2823-3", 0.95, "", "=urine?")
    assert decide("approve", code="2350-7") == (200, "approved", "2350-7", None, "first", "=urine?")
    assert decide("unmapped", **stale)[:3] == (409, "approved", "2350-7")
    assert decide("unmapped", comment="") == (200, "unmapped", "", None, "first", "")
    assert decide("reopen") == (200, "suggested", "2823-3", 0.95, "", "")


def test_reopening_suggests_anew_where_the_sheet_has_lost_the_suggestion(client_of, files):
    (sheet := files / "review.csv").write_text("term,units,review status,loinc\nSodium,mmol/L,approved,2345-7\n")
    client = client_of(review=review_of(sheet))
    client.post("/mappings/desk", json=shown(client, "/mappings/desk") | {"action": "reopen"})
    assert [(row.status, row.loinc, bool(row.chance)) for row in read_review(sheet)] == [("suggested", "2951-2", True)]


def test_filters_and_orders(mappings):
    wanted = {
        "search=potassium": "1",
        "loinc=potassium": "12",
        "loinc=2951-2": "3",
        "status=undecided": "014",
        "by=Ann": "3",
        "by=its+score": "2",
        "score_from=0.95&score_under=0.99&volume_from=": "1",
        "volume_from=15": "124",
        "sort=score": "01243",
        "sort=volume&ascending=false": "12403",
        "sort=loinc": "01234",
        "sort=by": "32014",
    }
    listed = {query: "".join(found('data-at="(.*?)"', mappings.get(f"/mappings/rows?{query}"))) for query in wanted}
    assert listed == wanted
    assert mappings.get("/mappings/rows?score_from=high").status_code == 400


def test_approving_many_and_undoing_it_keeps_what_others_did(mappings, sheet):
    def approved():
        return {row.term.name: row.decider for row in read_review(sheet)[:2] if not row.is_open}

    assert "Left 1, as its code is not in the LOINC" in mappings.post("/mappings/threshold", json={"score": 0.9}).text
    assert approved() == {"Potassium": "its score"}
    selected = [shown(mappings, "/mappings/desk", at=at) for at in (0, 1, 3)]
    (token,) = found('data-token="(.*?)"', mappings.post("/mappings/selection", json=selected))
    assert approved() == {"Iron Stain": "first", "Potassium": "first"} and read_review(sheet)[3].decider == "Ann"
    sheet.write_text(sheet.read_text().replace("approved,2345-7,first", "approved,2350-7,Bo"))
    assert "Left 2, as someone has changed" in mappings.post("/mappings/selection", json=selected).text
    assert "Left 1, as someone has changed" in mappings.post("/mappings/undo", json={"token": token}).text
    assert approved() == {"Iron Stain": "Bo", "Potassium": "its score"}


def test_a_code_that_is_not_in_the_table_is_called_so(mappings):
    for path in ("desk?at=4", "rows", "export", f"search?{urlencode({'text': ' 99999-9'})}"):
        text = mappings.get(f"/mappings/{path}").text
        assert "not in the LOINC table" in text and 'value="99999-9"' not in text


def test_the_share_of_the_volume_and_the_export(mappings, sheet):
    assert "8.0% of the volume is mapped" in mappings.get("/mappings/rows").text
    sheet.write_text(SCORED.partition("Odd")[0])
    assert "with 2 approved" in mappings.get("/mappings/export").text
    assert json.loads(mappings.get("/mappings/export/concept-map").content)["status"] == "active"
    assert mappings.get("/mappings/export/sheet").content == sheet.read_bytes()


def test_without_their_files_the_pages_say_how_to_start(client):
    assert "--pairs" in client.get("/pairs").text and "--review" in client.get("/mappings").text
    assert client.get("/pairs/desk").status_code == client.get("/mappings/desk").status_code == 400
